#!/usr/bin/env bash
# Unpacks Debian's sources of the named packages into FOLDER/NAME, from the mirror that this machine
# uses. It needs no root, and changes nothing in apt's own state.
# Usage: debian_sources.sh FOLDER NAME...
set -euo pipefail
folder=$1
shift
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | sed -n 1p)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/unpacked"
echo "deb-src $mirror $release main" >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
(cd "$work" && "${apt[@]}" source --download-only --tar-only "$@")
for name; do
  mkdir "$work/unpacked/$name"
  archives=("$work/$name"_*.orig.tar.*)
  tar -xf "${archives[0]}" --strip-components 1 -C "$work/unpacked/$name" --no-same-owner
done
mkdir -p "$(dirname "$folder")"
mv "$work/unpacked" "$folder"

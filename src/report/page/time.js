// Time by module, as a tree that opens where the time is.

const MODULES_SHOWN = 12;
// A module with this share of the time starts open.
const OPEN_SHARE = 0.3;
const DEEPEST_MODULE = 32;

function moduleTree(rows) {
  const branch = (name) => ({ name, seconds: 0, before: 0, children: new Map(), rows: [] });
  const root = branch("");
  for (const row of rows) {
    let at = root;
    for (const name of [null, ...(row.module ?? "(no module)").split(".", DEEPEST_MODULE)]) {
      if (name !== null && !at.children.has(name)) at.children.set(name, branch(name));
      if (name !== null) at = at.children.get(name);
      at.seconds += row.seconds;
      at.before += row.seconds_before ?? 0;
    }
    at.rows.push(row);
  }
  return root;
}

// Gives null unless the rows have times and modules.
function makeTimeTree(rows) {
  if (!rows.some((row) => row.seconds > 0 && row.module)) return null;
  const root = moduleTree(rows);
  const compares = root.before > 0;
  const size = (part) => Math.max(part.seconds, part.before);
  const bar = (name, seconds) => html("i", { class: name, style: `width: ${(100 * seconds) / size(root)}%` });
  const line = (name, part, depth) => [
    html("span", { class: "name", style: `margin-left: ${depth * 16}px`, title: printable(name) }, name),
    html("span", { class: "number" }, compares ? duration(part.before) : percent(part.seconds / root.seconds)),
    html("span", { class: "number" }, duration(part.seconds)),
    html("span", { class: "bars" }, compares && bar("before", part.before), bar("after", part.seconds)),
  ];

  function entry(part, depth) {
    if (!part.children) return html("div", { class: "leaf" }, line(part.name, part, depth));
    let name = part.name;
    while (part.children.size === 1 && !part.rows.length) {
      [part] = part.children.values();
      name += `.${part.name}`;
    }
    const open = size(part) >= OPEN_SHARE * size(root) && part.children.size > 0;
    return folded({ open }, line(name, part, depth), () => entries(part, depth + 1));
  }
  function entries(parent, depth) {
    const leaves = parent.rows.map((row) => ({
      name: `${row.nodes[0] ?? "inserted"} (${row.kernel ?? [...new Set([...row.kernels_before, ...row.kernels])].join(", ")})`,
      seconds: row.seconds,
      before: row.seconds_before ?? 0,
    }));
    const parts = [...parent.children.values(), ...leaves].sort((a, b) => size(b) - size(a));
    return inBatches(parts, MODULES_SHOWN, (part) => entry(part, depth));
  }
  const legend = compares && html("p", { class: "legend" },
    html("span", {}, html("i", { class: "before" }), "the first"),
    html("span", {}, html("i", { class: "after" }), "the second"));
  return html("div", { class: "panel tree" }, legend, entries(root, 0));
}

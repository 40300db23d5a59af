// A data set: how its samples' errors or times are spread, and the worst of them side by side.
// src/score/gallery.h tells how pictures and boxes are written.

const DARKEST = "?".charCodeAt(0);
const BRIGHTEST_LEVEL = 63;
const HISTOGRAM = { width: 1100, height: 130, below: 20 };

function makeHistogram(bins, samples, unit) {
  const width = HISTOGRAM.width / Math.max(bins.length, 12);
  const most = Math.max(...bins.map((bin) => bin.count));
  const stride = Math.ceil(bins.length / 10);
  const bars = bins.map((bin, i) => {
    // The square root keeps one sample in a thousand visible.
    const height = bin.count && Math.max(Math.sqrt(bin.count / most) * (HISTOGRAM.height - 16), 3);
    const middle = (i + 0.5) * width;
    const range = bin.from === bin.to ? worded(unit, bin.to) : `${worded(unit, bin.from)} to ${worded(unit, bin.to)}`;
    const isLabelled = (bins.length - 1 - i) % stride === 0 || bin.to === 0;
    return [
      svg("rect", { x: i * width + 1, y: HISTOGRAM.height - height, width: width - 2, height }, svg("title", {}, `${bin.count}: ${range}`)),
      bin.count > 0 && svg("text", { x: middle, y: HISTOGRAM.height - height - 4 }, bin.count),
      isLabelled && svg("text", { x: middle, y: HISTOGRAM.height + 14 }, worded(unit, bin.to)),
    ];
  });
  const ranks = ["median", "p95", "p99", "max"].map((name) => `${name} ${worded(unit, samples[name])}`);
  return html("figure", { class: "panel" },
    svg("svg", { class: "histogram", viewBox: `-20 0 ${HISTOGRAM.width + 40} ${HISTOGRAM.height + HISTOGRAM.below}`, role: "img" }, bars),
    html("figcaption", {}, `${samples.count.toLocaleString("en")} samples, on a logarithmic scale: ${ranks.join(", ")}`));
}

function makeWave(levels, width) {
  const strokes = Array.from({ length: width }, (_, x) => `M${x} ${BRIGHTEST_LEVEL - levels[2 * x] + 0.5}V${BRIGHTEST_LEVEL - levels[2 * x + 1] - 0.5}`);
  return svg("svg", { class: "wave", viewBox: `0 0 ${width} ${BRIGHTEST_LEVEL}`, role: "img" }, svg("path", { d: strokes.join("") }));
}

function makeBoxes(boxes) {
  return boxes.split(";").filter(Boolean).map((box) => {
    const [left, top, right, bottom, label, score] = box.split(" ").map(Number);
    const mark = html("i", { title: `class ${label}, score ${score}` }, label);
    const place = { left, top, width: right - left, height: bottom - top };
    for (const [side, share] of Object.entries(place)) mark.style[side] = `${100 * share}%`;
    return mark;
  });
}

function makePicture(picture, boxes) {
  const [start, ...sizes] = picture.match(/^(\d+) (\d+) (\d) /);
  const [width, height, channels] = sizes.map(Number);
  const levels = [...picture.slice(start.length)].map((letter) => letter.charCodeAt(0) - DARKEST);
  if (channels === 0) return makeWave(levels, width);
  const pixels = Uint8ClampedArray.from({ length: 4 * width * height }, (_, i) =>
    i % 4 === 3 ? 255 : (255 * levels[(i >> 2) * channels + ((i % 4) % channels)]) / BRIGHTEST_LEVEL);
  const canvas = html("canvas", { width, height });
  canvas.getContext("2d").putImageData(new ImageData(pixels, width), 0, 0);
  return html("div", { class: "picture" }, canvas, makeBoxes(boxes ?? ""));
}

function makeSampleCard(sample, views) {
  const hasBoxes = Boolean(views.reference_boxes || views.candidate_boxes);
  const side = (name) => {
    const picture = hasBoxes ? views.input : views[`${name}_picture`];
    return html("figure", {}, html("figcaption", {}, name), picture && makePicture(picture, views[`${name}_boxes`]),
      html("p", { class: "answer" }, sample[name]));
  };
  return html("div", { class: "panel sample" },
    html("p", {}, html("b", {}, sample.sample), html("span", { class: "gist" }, ` error ${digits(sample.error)}${sample.output ? ` in ${sample.output}` : ""}`)),
    sample.text && html("p", { class: "lines" }, sample.text),
    html("div", { class: "sides" },
      views.input && !hasBoxes && html("figure", {}, html("figcaption", {}, "input"), makePicture(views.input)),
      side("reference"), side("candidate")));
}

function makeSampleSections({ report, distribution, gallery }) {
  const isTimed = report.report === "profile";
  const pictured = (gallery ?? []).some((views) => Object.values(views).some(Boolean));
  const worst = report.worst_samples ?? [];
  return [
    distribution?.length > 0 && section(isTimed ? "Latency of each sample" : "Error of each sample",
      makeHistogram(distribution, report.samples, isTimed ? "seconds" : "error")),
    worst.length > 0 && section("The worst samples",
      pictured ? html("div", { class: "gallery" }, gallery.map((views, i) => makeSampleCard(worst[i], views))) : makeTable(worst).element),
  ];
}

// Where in a tensor the error lies. Each letter of a line is a band of an axis: "a" has no error,
// "z" the largest, and "!" a NaN or an infinity on one side only.

const LEVELS = 25;

function heatMap(lines, height) {
  const cells = lines.flatMap((line, y) => [...line].map((letter, x) => {
    const level = (letter.charCodeAt(0) - "a".charCodeAt(0)) / LEVELS;
    const look = letter === "!" ? { class: "lost" } : { "fill-opacity": level };
    return letter !== "a" && svg("rect", { x, y, width: 1, height: 1, ...look });
  }));
  const viewBox = `0 0 ${lines[0].length} ${lines.length}`;
  return svg("svg", { class: "heat", viewBox, height, preserveAspectRatio: "none", role: "img" }, cells);
}

function makeErrorMap(map) {
  const lengths = JSON.parse(map.shape);
  const label = (axis) => html("span", {}, `axis ${axis} (${lengths[axis]})`);
  const rows = map.axes.map((line, axis) => lengths[axis] > 1 && [label(axis), heatMap([line], 12)]);
  const flat = map.grid.length < 2 || map.grid[0].length < 2;
  const grid = !flat && [
    html("span", {}, `axis ${map.down} down,`, html("br"), `axis ${map.across} across`),
    heatMap(map.grid, Math.min(map.grid.length * 16, 150)),
  ];
  const lost = map.axes.some((line) => line.includes("!"));
  return html("figure", { class: "tensor" },
    html("figcaption", {}, `Where the error lies in its ${map.shape}`),
    html("div", { class: "bands" }, rows.flat(), grid),
    html("p", { class: "caption" },
      `Worst at ${map.worst}: ${map.got}, where ${map.expected} is expected.`,
      lost && " Violet marks NaN or infinity."));
}

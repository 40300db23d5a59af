// The error along the depth of the model: what each node adds, against what has built up by then.

const CHART = { width: 1000, height: 210, left: 46, right: 8, top: 22, bottom: 24 };
// Long models are drawn in so many columns, each with the worst of its rows.
const MOST_COLUMNS = 470;
const SMALLEST_ERROR = 1e-9;

function errorColumns(rows) {
  const count = Math.min(rows.length, MOST_COLUMNS);
  const columns = Array.from({ length: count }, () => ({ row: null, accumulated: null }));
  const weight = (row) => [Number(tone(row.status) === "bad"), row.error ?? -1];
  rows.forEach((row, i) => {
    const column = columns[Math.floor((i * count) / rows.length)];
    const [own, other] = [weight(row), column.row ? weight(column.row) : [-1]];
    if (own[0] > other[0] || (own[0] === other[0] && own[1] > other[1])) column.row = row;
    if (row.accumulated != null) column.accumulated = Math.max(column.accumulated, row.accumulated);
  });
  return columns;
}

// A logarithmic axis, with infinite errors on a line of their own above it.
function errorAxis(columns) {
  const errors = columns.flatMap((column) => [column.row.error, column.accumulated]);
  const finite = errors.filter((error) => error > 0 && error < INFINITE);
  const low = Math.floor(Math.log10(Math.max(Math.min(...finite, 1e-2) / 1.5, SMALLEST_ERROR)));
  const high = Math.min(Math.ceil(Math.log10(Math.max(...finite, 10 ** (low + 2)))), 3);
  const floor = CHART.height - CHART.bottom;
  const y = (error) => {
    if (error >= INFINITE) return 7;
    const share = (Math.log10(error || 10 ** low) - low) / (high - low);
    return floor - Math.min(Math.max(share, 0), 1) * (floor - CHART.top);
  };
  const ticks = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 6)) {
    const label = Math.abs(power) < 3 ? String(Number(`1e${power}`)) : `1e${power}`;
    ticks.push([power === low ? `≤${label}` : label, y(10 ** power)]);
  }
  if (errors.some((error) => error >= INFINITE)) ticks.push(["∞", y(INFINITE)]);
  return { y, ticks, floor };
}

// `pick` gets the row that was clicked. Gives null if no row has an error to draw.
function makeDepthChart(rows, pick) {
  if (rows.length < 2 || !rows.some((row) => row.error > 0 || row.accumulated > 0)) return null;
  const columns = errorColumns(rows);
  const { y, ticks, floor } = errorAxis(columns);
  const step = (CHART.width - CHART.left - CHART.right) / columns.length;
  const x = (i) => (CHART.left + (i + 0.5) * step).toFixed(1);
  const indexed = columns.map((column, i) => ({ ...column, i }));
  const blamed = indexed.filter(({ row }) => tone(row.status) === "bad");
  const stems = (list) =>
    list.filter(({ row }) => row.error > 0).map(({ row, i }) => `M${x(i)} ${floor}V${y(row.error)}`).join("");
  // Shapes and masks stay exact all along, and would pull the line down at every layer.
  const start = indexed.findIndex((each) => each.accumulated > 0);
  const line = indexed
    .filter(({ accumulated, i }) => accumulated > 0 || (accumulated === 0 && i < start))
    .map(({ accumulated, i }) => `${x(i)},${y(accumulated)}`);
  const thickness = Math.min(Math.max(step * 0.6, 1), 8);

  const cursor = svg("line", { class: "cursor", y1: 0, y2: floor, visibility: "hidden" });
  const caption = html("p", { class: "caption" }, "Point at a node for its errors; click to find it in the table.");
  function columnAt(event) {
    const box = chart.getBoundingClientRect();
    const i = Math.floor((((event.clientX - box.left) / box.width) * CHART.width - CHART.left) / step);
    return indexed[Math.min(Math.max(i, 0), columns.length - 1)];
  }
  function point(event) {
    const { row, i } = columnAt(event);
    fill(cursor, { x1: x(i), x2: x(i), visibility: "visible" }, []);
    const parts = [
      `${row.node ?? row.tensor} (${row.op_type})`,
      row.module,
      row.error != null && `added here ${digits(row.error)}`,
      row.accumulated != null && `accumulated ${digits(row.accumulated)}`,
    ];
    caption.textContent = printable(parts.filter(Boolean).join(" · "));
  }
  const chart = svg("svg",
    { class: "depth", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img",
      "aria-label": "Relative error by node", mousemove: point, click: (event) => pick(columnAt(event).row) },
    ticks.map(([label, at]) => [
      svg("line", { class: "rule", x1: CHART.left, x2: CHART.width, y1: at, y2: at }),
      svg("text", { x: CHART.left - 6, y: at + 4, "text-anchor": "end" }, label),
    ]),
    svg("path", { class: "added", d: stems(indexed), "stroke-width": thickness }),
    svg("polyline", { class: "accumulated", points: line.join(" ") }),
    svg("path", { class: "blamed", d: stems(blamed), "stroke-width": Math.max(thickness, 1.5) }),
    blamed.map(({ row, i }) => svg("circle", { class: "blamed", cx: x(i), cy: y(row.error ?? INFINITE), r: 3 })),
    svg("text", { x: CHART.left, y: CHART.height - 6 }, "inputs"),
    svg("text", { x: CHART.width - CHART.right, y: CHART.height - 6, "text-anchor": "end" }, "outputs"),
    cursor);
  const key = (name, label) => html("span", {}, html("i", { class: name }), label);
  const legend = html("p", { class: "legend" },
    key("added", "added by the node"),
    line.length > 0 && key("accumulated", "propagated up to it"),
    blamed.length > 0 && key("blamed", blamed[0].row.status === "kept" ? "kept in float32" : "at fault"));
  return html("div", { class: "panel" }, legend, chart, caption);
}

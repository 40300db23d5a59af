// The variants that `optimize auto` tried: latency against error. The best lie at the lower left.

const PLOT = { width: 1000, height: 340, left: 64, right: 16, top: 14, bottom: 40 };
// Smaller errors matter to nobody, and share the left edge.
const LEAST_ERROR = 1e-4;
const LABEL = { letter: 6.2, line: 13, gap: 9 };

function variantAxes(rows, bound) {
  const largest = Math.max(...rows.map((row) => row.error).filter((error) => error < INFINITE), bound ?? 0, 0.1);
  const [low, high] = [Math.log10(LEAST_ERROR), Math.min(Math.ceil(Math.log10(largest * 1.1)), 2)];
  const [first, last] = [PLOT.left + 14, PLOT.width - PLOT.right - 14];
  const x = (error) => first + Math.min(Math.max((Math.log10(error) - low) / (high - low), 0), 1) * (last - first);
  const slowest = Math.max(...rows.map((row) => row.seconds)) * 1.08;
  const unit = 10 ** Math.floor(Math.log10(slowest / 5));
  const step = unit * [1, 2, 5, 10].find((factor) => slowest / (unit * factor) <= 6);
  const floor = PLOT.height - PLOT.bottom;
  const y = (seconds) => floor - (seconds / slowest) * (floor - PLOT.top);
  const errors = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  const times = Array.from({ length: Math.floor(slowest / step) + 1 }, (_, i) => i * step);
  return { x, y, floor, errors, times };
}

// Puts each name at the nearest place beside its point that covers no point and no earlier name.
function placeNames(points) {
  const taken = points.map(({ x, y }) => ({ from: x - 5, to: x + 5, y }));
  const isFree = (box) => box.from > PLOT.left && box.to < PLOT.width &&
    box.y > PLOT.top && box.y < PLOT.height - PLOT.bottom - 6 &&
    taken.every((other) => box.to < other.from || box.from > other.to || Math.abs(box.y - other.y) >= LABEL.line - 1);
  return points.map((point) => {
    const width = point.row.variant.length * LABEL.letter;
    const places = [0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6].flatMap((lines) => {
      const [y, gap] = [point.y + lines * LABEL.line, lines ? 2 * LABEL.gap : LABEL.gap];
      return [
        { from: point.x + gap, to: point.x + gap + width, y, isRight: true },
        { from: point.x - gap - width, to: point.x - gap, y },
      ];
    });
    const box = places.find(isFree);
    if (box) taken.push(box);
    return { ...point, box };
  });
}

function variantMark({ row, x, y, box }) {
  const edge = box && (box.isRight ? box.from : box.to);
  const facts = [row.variant, duration(row.seconds), `error ${percent(row.error)}`, row.note];
  return svg("g", { class: tone(row.result) },
    svg("title", {}, facts.filter(Boolean).join(" · ")),
    box && box.y !== y && svg("line", { class: "rule", x1: x, y1: y, x2: edge, y2: box.y }),
    svg("circle", { cx: x, cy: y, r: row.result === "chosen" ? 7 : 5 }),
    box && svg("text", { class: "name", x: edge, y: box.y + 4, "text-anchor": box.isRight ? "start" : "end" }, row.variant));
}

// Gives null unless the rows are variants with a time and an error.
function makeVariantChart(report) {
  const rows = (report.rows ?? []).filter((row) => row.variant && row.seconds > 0 && row.error != null);
  if (!rows.length) return null;
  const bound = report.max_error;
  const { x, y, floor, errors, times } = variantAxes(rows, bound);
  const points = rows.map((row) => ({ row, x: x(row.error), y: y(row.seconds) }));
  const original = y(report.seconds_before);
  const chart = svg("svg",
    { class: "variants", viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Latency against error" },
    bound != null && svg("rect", { class: "allowed", x: PLOT.left, y: original, width: x(bound) - PLOT.left, height: floor - original }),
    times.map((seconds) => [
      svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: y(seconds), y2: y(seconds) }),
      svg("text", { x: PLOT.left - 6, y: y(seconds) + 4, "text-anchor": "end" }, seconds ? duration(seconds) : "0"),
    ]),
    errors.map((error, i) =>
      svg("text", { x: x(error), y: floor + 16, "text-anchor": "middle" }, `${i ? "" : "≤"}${Number((100 * error).toPrecision(1))}%`)),
    svg("text", { x: PLOT.width / 2, y: PLOT.height - 4, "text-anchor": "middle" }, "error of the worst output, on the worst sample"),
    bound != null && svg("line", { class: "limit", x1: x(bound), x2: x(bound), y1: PLOT.top, y2: floor }),
    placeNames(points).reverse().map(variantMark));
  const key = (name, label) => html("span", {}, html("i", { class: `dot ${name}` }), label);
  const legend = html("p", { class: "legend" },
    key("good", "chosen"), key("bad", "beyond the bound"), key("", "slower, or not confirmed"),
    bound != null && html("span", {}, `shaded: faster than the model, and within ${percent(bound)}`));
  return html("div", { class: "panel" }, legend, chart);
}

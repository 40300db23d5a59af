// The nodes around a culprit, in layers from the top down.

const BOX = { width: 150, height: 36, across: 14, down: 20, letters: 22, boldLetters: 19 };

function edgesAmong(nodes) {
  const producers = new Map(nodes.flatMap((node) => node.outputs.map((name) => [name, node])));
  return nodes.flatMap((to) =>
    to.inputs.map((name) => ({ from: producers.get(name), to, name })).filter(({ from }) => from && from !== to));
}

// Each node goes below all that it reads, and a source just above its first reader. The passes are
// counted, since a broken model may have a cycle.
function layersOf(nodes, edges) {
  const depth = new Map(nodes.map((node) => [node, 0]));
  for (let pass = 0; pass < nodes.length; pass++) {
    for (const { from, to } of edges) depth.set(to, Math.max(depth.get(to), depth.get(from) + 1));
  }
  for (const node of nodes.filter((each) => !edges.some(({ to }) => to === each))) {
    const readers = edges.filter(({ from }) => from === node).map(({ to }) => depth.get(to));
    if (readers.length) depth.set(node, Math.min(...readers) - 1);
  }
  const levels = [...new Set(depth.values())].sort((a, b) => a - b);
  return levels.map((level) => nodes.filter((node) => depth.get(node) === level));
}

function placeLayers(layers, edges, width) {
  const places = new Map();
  layers.forEach((layer, level) => {
    const pull = (node) => {
      const above = edges.filter(({ from, to }) => to === node && places.has(from));
      return above.length ? above.reduce((sum, { from }) => sum + places.get(from).x, 0) / above.length : width;
    };
    layer.sort((a, b) => pull(a) - pull(b)).forEach((node, i) => {
      const x = width / 2 + (i - (layer.length - 1) / 2) * (BOX.width + BOX.across);
      places.set(node, { x, y: 2 + level * (BOX.height + BOX.down), level });
    });
  });
  return places;
}

// An edge that skips layers goes around the boxes between.
function edgePath(from, to, layers, places) {
  const [top, bottom] = [from.y + BOX.height, to.y];
  const between = layers.slice(from.level + 1, to.level).flat().map((node) => places.get(node).x);
  if (!between.length) {
    const middle = (top + bottom) / 2;
    return `M${from.x} ${top}C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${bottom}`;
  }
  const margin = BOX.width / 2 + BOX.across / 2;
  const sides = [Math.min(...between) - margin, Math.max(...between) + margin];
  const side = sides[Number((from.x + to.x) / 2 >= (sides[0] + sides[1]) / 2)];
  const [leave, join] = [top + BOX.down, bottom - BOX.down];
  return `M${from.x} ${top}C${from.x} ${leave} ${side} ${top} ${side} ${leave}V${join}` +
    `C${side} ${bottom} ${to.x} ${join} ${to.x} ${bottom}`;
}

function makeGraph(nodes) {
  const edges = edgesAmong(nodes);
  const layers = layersOf(nodes, edges);
  const width = Math.max(...layers.map((layer) => layer.length)) * (BOX.width + BOX.across) + 4;
  const height = layers.length * (BOX.height + BOX.down) - BOX.down + 4;
  const places = placeLayers(layers, edges, width);
  const box = (node) => {
    const { x, y } = places.get(node);
    const lines = [node.node, `reads ${[...node.inputs, ...node.weights].join(", ")}`, `gives ${node.outputs.join(", ")}`];
    return svg("g", { class: node.blamed ? "node blamed" : "node" },
      svg("title", {}, lines.join("\n")),
      svg("rect", { x: x - BOX.width / 2, y, width: BOX.width, height: BOX.height, rx: 6 }),
      svg("text", { class: "operator", x, y: y + 15 }, shortened(node.op_type ?? "", BOX.boldLetters)),
      svg("text", { x, y: y + 29 }, shortened(node.node, BOX.letters)));
  };
  const drawing = svg("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, width, role: "img" },
    edges.map(({ from, to, name }) =>
      svg("path", { d: edgePath(places.get(from), places.get(to), layers, places) }, svg("title", {}, name))),
    nodes.map(box));
  return html("figure", {}, html("figcaption", {}, "The graph around it"), drawing);
}

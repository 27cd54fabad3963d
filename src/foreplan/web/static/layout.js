// A layered layout, left to right, in time that is close to linear. Positions are in columns and rows.

const MOST_BENDS = 4000; // beyond this, long edges go straight across and claim no room
const BEND = 0.3; // the height of a passing edge, in rows

const mean = (nodes, otherwise) => (nodes.length ? nodes.reduce((sum, n) => sum + n.y, 0) / nodes.length : otherwise);

/** Puts each node as near its `wish` as its neighbours allow, by pooling those that would overlap. */
function settle(layer) {
  layer.sort((a, b) => a.wish - b.wish);
  const pools = [];
  let offset = 0;
  for (const node of layer) {
    node.offset = offset + node.size / 2;
    offset += node.size;
    let pool = { sum: node.wish - node.offset, length: 1 };
    while (pools.length && pools.at(-1).sum / pools.at(-1).length > pool.sum / pool.length) {
      const last = pools.pop();
      pool = { sum: last.sum + pool.sum, length: last.length + pool.length };
    }
    pools.push(pool);
  }
  let index = 0;
  for (const { sum, length } of pools) {
    for (const node of layer.slice(index, (index += length))) node.y = sum / length + node.offset;
  }
}

/** `steps` have `id` and `before`. A layer of more than `tallest` steps is folded into several columns. */
export function layout(steps, tallest) {
  const nodes = new Map(steps.map((step) => [step.id, { step, rank: 0, size: 1, ins: [], outs: [], next: [] }]));
  const all = [...nodes.values()];
  for (const node of all) {
    node.before = [...new Set(node.step.before)].map((id) => nodes.get(id)).filter(Boolean);
    node.unmet = node.before.length;
    for (const other of node.before) other.next.push(node);
  }
  const ready = all.filter((node) => !node.unmet);
  for (const node of ready) {
    for (const other of node.next) {
      other.rank = Math.max(other.rank, node.rank + 1);
      if (!--other.unmet) ready.push(other);
    }
  }
  const layers = [];
  for (const node of all) (layers[node.rank] ??= []).push(node);
  const reach = (node) => node.next.reduce((most, other) => Math.max(most, other.rank - node.rank - 1), 0);
  const folded = layers.some((layer) => layer.length > tallest);
  const bent = !folded && all.reduce((sum, node) => sum + reach(node), 0) <= MOST_BENDS;

  // Long edges from one step share their bends, and so travel as one line.
  const edges = [];
  const link = (from, to) => (from.outs.push(to), to.ins.push(from));
  for (const from of all) {
    const way = [from];
    for (let n = 1, length = bent ? reach(from) : 0; n <= length; n++) {
      way.push({ size: BEND, ins: [], outs: [] });
      (layers[from.rank + n] ??= []).push(way[n]);
      link(way[n - 1], way[n]);
    }
    for (const to of from.next) {
      const points = way.slice(0, Math.max(to.rank - from.rank, 1));
      link(points.at(-1), to);
      edges.push({ from, to, points: [...points, to] });
    }
  }
  const order = layers.filter(Boolean);
  for (const layer of order) layer.forEach((node, n) => (node.y = n - layer.length / 2));
  for (const side of ["ins", "outs", "ins", "outs", "ins"]) {
    for (const layer of side === "ins" ? order : order.toReversed()) {
      for (const node of layer) node.wish = mean(node[side], node.y);
      settle(layer);
    }
  }

  let columns = 0;
  const gap = folded ? 0.5 : 0; // tells one layer's columns from the next one's
  const busiest = order.reduce(
    (most, layer) =>
      Math.max(
        most,
        layer.reduce((sum, n) => sum + n.size, 0),
      ),
    0,
  );
  const top = order.reduce((least, layer) => Math.min(least, layer[0].y), Infinity);
  const spread = order.reduce((most, layer) => Math.max(most, layer.at(-1).y - top + 1), 0);
  for (const layer of order) {
    const width = folded ? Math.ceil(layer.length / tallest) : 1;
    const height = Math.ceil(layer.length / width);
    let used = (busiest - layer.reduce((sum, node) => sum + node.size, 0)) / 2;
    layer.forEach((node, n) => {
      node.x = columns + (n % width);
      if (folded) node.y = Math.floor(n / width) + (tallest - height) / 2;
      else if (spread > busiest + 1.5)
        node.y = (used += node.size) - node.size / 2 - 0.5; // it drifted: pack it
      else node.y -= top;
    });
    columns += width + gap;
  }
  const rows = folded ? tallest : spread > busiest + 1.5 ? busiest : spread;
  return { nodes, edges, columns: columns - gap, rows };
}

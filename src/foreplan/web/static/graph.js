// The graph of steps. Only what is in view is in the document, so that size costs little.
import { fill, h } from "./dom.js";
import { layout } from "./layout.js";

const PAD = 20;
const MOST_EDGES = 1500; // in view at once; more would be a grey smear
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (least, value, most) => Math.max(least, Math.min(value, most));

/**
 * `look(id)` gives a step's classes, which are also read out. `chosen(id)` hears of a selection.
 * `tally(id)` says how far a step with `many` items has come.
 */
export function graph({ look, chosen, legend, tally }) {
  const lines = Object.fromEntries(["plain", "critical", "near", "collision"].map((k) => [k, h(`path.${k}`)]));
  const svg = h("svg", { "aria-hidden": "true" }, Object.values(lines));
  const sheet = h("div.sheet", svg);
  const view = h(
    "div.view",
    { onscroll: () => draw(), onkeydown: move, role: "group", "aria-label": "Graph of steps" },
    sheet,
  );
  const zoom = h("button.small", { type: "button", onclick: () => arrange(mode === "dots" ? "chips" : "dots") });
  const element = h("div.graph.card", view, h("div.legend", legend, zoom));
  const shown = new Map();
  let steps, marks, laid, mode, size, selected, width, traced;

  function arrange(wanted) {
    width = view.clientWidth;
    mode = steps.length <= 24 ? "cards" : (wanted ?? (steps.length <= 80 ? "chips" : "dots"));
    laid = layout(steps, mode === "dots" ? Math.max(24, Math.min(44, Math.ceil(steps.length / 60))) : 40);
    const fit = (gap) => (width - 2 * PAD + gap) / laid.columns;
    const [dx, dy, gap, height] = {
      cards: [clamp(150, fit(36), 250), 62, 36, 48],
      chips: [clamp(132, fit(36), 200), 30, 36, 22],
      dots: [clamp(8, fit(0), 110), clamp(9, 380 / laid.rows, 20)],
    }[mode];
    const dot = Math.min(dx, dy, 14) - 2;
    size = mode === "dots" ? { dx, dy, w: dot, h: dot } : { dx, dy, w: dx - gap, h: height };
    const wide = (laid.columns - 1) * dx + size.w + 2 * PAD;
    const high = (laid.rows - 1) * dy + size.h + 2 * PAD;
    Object.assign(sheet.style, { width: `${Math.floor(wide)}px`, height: `${high}px` });
    sheet.className = `sheet ${mode}`;
    zoom.hidden = mode === "cards";
    fill(zoom, mode === "dots" ? "Show names" : "Overview");
    for (const button of shown.values()) button.remove();
    shown.clear();
    traced = null;
    reveal();
  }

  const left = (node) => PAD + node.x * size.dx;
  const middle = (node) => PAD + node.y * size.dy + size.h / 2;

  function curve({ points }) {
    const parts = points.slice(1).map((to, n) => {
      const [x1, y1, x2, y2] = [left(points[n]) + size.w, middle(points[n]), left(to), middle(to)];
      const half = (x1 + x2) / 2;
      return `M${x1} ${y1}C${half} ${y1} ${half} ${y2} ${x2} ${y2}${to.step ? "" : `h${size.w}`}`;
    });
    return parts.join("");
  }

  function clash([one, other]) {
    const [a, b] = [laid.nodes.get(one), laid.nodes.get(other)].sort((p, q) => p.y - q.y);
    const [x1, x2] = [left(a) + size.w / 2, left(b) + size.w / 2];
    const [y1, y2] = [middle(a) + size.h / 2, middle(b) + (a.y === b.y ? size.h : -size.h) / 2];
    return `M${x1} ${y1}C${x1} ${y1 + 14} ${x2} ${y2 + (a.y === b.y ? 14 : -14)} ${x2} ${y2}`;
  }

  function make(node) {
    const { id, title, what, many } = node.step;
    const style = {
      left: `${left(node)}px`,
      top: `${middle(node) - size.h / 2}px`,
      width: `${size.w}px`,
      height: `${size.h}px`,
    };
    const label = { cards: [h("b", id), h("small", title || what)], chips: h("b", id) }[mode];
    const given = { type: "button", style, "data-step": id, "data-many": !!many, onclick: () => chosen(id) };
    return sheet.appendChild(h("button", given, label));
  }

  function draw() {
    if (!laid) return;
    const [from, to] = [view.scrollLeft - 300, view.scrollLeft + view.clientWidth + 300];
    let entry = laid.nodes.has(selected) ? selected : null; // the one stop for Tab; arrows do the rest
    for (const [id, node] of laid.nodes) {
      const wanted = (left(node) >= from && left(node) <= to) || id === selected;
      if (!wanted) {
        shown.get(id)?.remove();
        shown.delete(id);
        continue;
      }
      if (!shown.has(id)) shown.set(id, make(node));
      const button = shown.get(id);
      const classes = look(id);
      if (node.step.many && tally && button.firstChild) button.firstChild.dataset.tally = tally(id);
      const name = `node ${classes}${id === selected ? " selected" : ""}`;
      const index = id === (entry ??= id) ? 0 : -1;
      if (button.className === name && button.tabIndex === index) continue;
      const title = [id, node.step.title, classes.replaceAll(" ", ", ").replace("_", " ")].filter(Boolean).join(" · ");
      Object.assign(button, { className: name, tabIndex: index, title, ariaLabel: title });
    }
    if (traced !== `${from} ${selected}`) drawEdges(from, to);
  }

  function drawEdges(from, to) {
    traced = `${from} ${selected}`;
    const edges = laid.edges.filter((edge) => left(edge.to) >= from && left(edge.from) <= to);
    const near = edges.filter((edge) => [edge.from.step.id, edge.to.step.id].includes(selected));
    const trace = (some) => (some.length > MOST_EDGES ? "" : some.map(curve).join(""));
    lines.plain.setAttribute("d", trace(edges));
    lines.near.setAttribute("d", trace(near));
    lines.critical.setAttribute("d", trace(edges.filter((e) => marks.path?.get(e.from.step.id) === e.to.step.id)));
    const clashes = (marks.collisions ?? []).filter((pair) => mode === "cards" || pair.includes(selected));
    lines.collision.setAttribute("d", clashes.map(clash).join(""));
  }

  function reveal() {
    const node = laid?.nodes.get(selected);
    if (node) {
      const [x, y] = [left(node), middle(node)];
      view.scrollLeft = clamp(x + size.w + PAD - view.clientWidth, view.scrollLeft, x - PAD);
      view.scrollTop = clamp(y + size.h + PAD - view.clientHeight, view.scrollTop, y - size.h - PAD);
    }
    draw();
  }

  function move(event) {
    const [here, way] = [laid.nodes.get(event.target.dataset.step), KEYS[event.key]];
    if (!here || !way || event.altKey || event.metaKey) return;
    event.preventDefault();
    const ahead = (node) =>
      way[0] ? (node.x - here.x) * way[0] > 0 : node.x === here.x && (node.y - here.y) * way[1] > 0;
    const far = (node) => Math.abs(node.x - here.x) * 1000 + Math.abs(node.y - here.y);
    const [next] = [...laid.nodes.values()].filter(ahead).sort((a, b) => far(a) - far(b));
    if (!next) return;
    chosen(next.step.id);
    shown.get(next.step.id).focus();
  }

  new ResizeObserver(
    () => laid && view.clientWidth && view.clientWidth !== width && requestAnimationFrame(() => arrange(mode)),
  ).observe(view);
  return Object.assign(element, {
    draw,
    select: (id) => ((selected = id), reveal()),
    /** `extras` may have `path`, a map from each critical step to the next, and `collisions`, as pairs. */
    show(given, extras = {}) {
      // The acceptance comes after every step. Its edges from the last ones say as much.
      const inner = new Set(given.flatMap((step) => (step.what === "checks" ? [] : step.before)));
      steps = given.map((s) => (s.what === "checks" ? { ...s, before: s.before.filter((id) => !inner.has(id)) } : s));
      marks = extras;
      if (steps.length) arrange(mode === "cards" ? undefined : mode);
    },
  });
}

// A step with `for_each` is one node of the graph, which opens to show its items.
import { count, h, paged, region } from "./dom.js";

const URGENT = ["in_doubt", "failed", "waiting", "running"];
const OPEN = [...URGENT.filter((name) => name !== "failed"), "pending"];

/** `row(id)` is a step's state and reason. */
export function items(row, choose) {
  let heads = new Map(); // by the id of each copy
  let copies = new Map(); // by the id of each head
  const top = (id) => heads.get(id) ?? id;
  const states = (id) => (copies.get(id) ?? []).map((copy) => row(copy.id)[0]);
  const title = region("p.where", (head, n) => [h("code.id", head), ` runs for ${count(n, "item")}`]);
  const chips = paged(
    "div.items",
    ([id, key, name, reason, chosen]) =>
      h(
        `button.small.state.${name}`,
        {
          type: "button",
          title: [name.replace("_", " "), reason].filter(Boolean).join(": "),
          "data-item": id,
          "aria-current": String(chosen),
          onclick: () => choose(id),
        },
        key,
      ),
    200,
  );
  const element = h("div.chosen", { hidden: true }, title, chips);
  return Object.assign(element, {
    top,
    /** The steps as they are written, each with the edges of its copies. */
    fold(shape) {
      const all = shape.filter(({ head }) => head);
      [heads, copies] = [new Map(all.map(({ id, head }) => [id, head])), Map.groupBy(all, ({ head }) => head)];
      return shape
        .filter(({ head }) => !head)
        .map((step) => {
          const before = [step, ...(copies.get(step.id) ?? [])].flatMap((it) => it.before.map(top));
          return { ...step, many: copies.has(step.id), before: [...new Set(before)].filter((id) => id !== step.id) };
        });
    },
    /** Until it ends, a head looks like the most urgent of its copies. */
    look(id) {
      const [own] = row(id);
      const found = own === "pending" ? states(id) : [];
      return URGENT.find((name) => found.includes(name)) ?? own;
    },
    tally: (id) => `${count(states(id).filter((name) => !OPEN.includes(name)).length)}/${count(copies.get(id).length)}`,
    show(selected) {
      const head = top(selected);
      element.hidden = !copies.has(head);
      if (element.hidden) return;
      title.show(head, copies.get(head).length);
      chips.show(
        copies.get(head).map(({ id }) => [id, id.slice(head.length + 1), ...row(id).slice(0, 2), id === selected]),
      );
    },
  });
}

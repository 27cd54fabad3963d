// What is going on now: each attempt under way, with what its agent last said.
import { fill, h, href, keyed, section, spell, tag } from "./dom.js";
import { terminal } from "./text.js";

export const stepLink = (run, step) => h("a.id", { href: href({ run, step }), "data-choose": step }, h("code", step));

export function atWork(run, signal) {
  const age = (since) => spell(Math.max(Math.round(Date.now() / 1000 - since), 1));
  const list = keyed("ul.card.list", ({ id, what, doing, latest, attempt, since, must_finish: finishes }) =>
    h(
      "li",
      h(
        "span.heading",
        stepLink(run, id),
        h("span.title", what),
        attempt > 1 && tag(`attempt ${attempt}`, "warn"),
        finishes && tag("is never cut off"),
        h("span.state.running", doing || "working"),
        h("time.effort.muted", { "data-since": since }, age(since)),
      ),
      latest && terminal(latest, h("code.latest")),
    ),
  );
  const timer = setInterval(() => list.querySelectorAll("time").forEach((it) => fill(it, age(it.dataset.since))), 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  const element = section("At work", list);
  element.show = (work) => {
    element.hidden = !work.length;
    list.show(work);
  };
  return element;
}

// What is going on now: the attempts under way, the merge queue, and the waits.
import { post } from "./api.js";
import { fill, h, href, keyed, paged, region, section, spell, tag, when } from "./dom.js";
import { button, form, textbox } from "./forms.js";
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
        attempt > 1 && tag("started again", "warn"),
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

/** Left to right, as the branch grows: the last that landed, and then those in line. */
export const mergeQueue = (run) =>
  region("div", (branch, landed, queue) => {
    const stop = (tone, step, words, title) => h(`li.${tone}`, { title }, stepLink(run, step), h("small", words));
    const inLine = ({ step, stage, on, reason }) =>
      stop(
        stage === "waiting" ? "pending" : "running",
        step,
        stage === "waiting" && reason ? reason.split("\n")[0] : stage + (on ? `, on top of ${on}` : ""),
        reason,
      );
    return (
      landed.length + queue.length > 0 &&
      section(
        [queue.length ? "Merge queue" : "Landed", h("small", h("code", branch))],
        h(
          "ol.queue.card",
          landed.map(([step, commit]) => stop("done", step, h("code", commit.slice(0, 8)))),
          queue.map(inLine),
        ),
      )
    );
  });

export function waits(run) {
  const send =
    (name) =>
    async (_, { text }) =>
      (await post("signal", { run, name, text }))
        ? `You sent the signal ${name}.`
        : `The signal ${name} had come already, so yours was ignored.`;
  const list = paged(
    "ul.card",
    ({ step, signal, until }) =>
      h(
        "li.prompt",
        h("div.tags", tag(signal ? "Signal" : "Time")),
        h(
          "div.about",
          h("p", stepLink(run, step), " waits", signal && [" for ", h("code", signal)]),
          h("p.where", `until ${when(until)}`),
        ),
        h(
          "div.controls",
          signal &&
            form(
              `${run} / ${step}`,
              send(signal),
              textbox("Its data, as JSON, if any", { rows: null }, "input"),
              button("Send the signal", "send"),
            ),
        ),
      ),
    5,
  );
  const element = section("Waits", list);
  element.show = (all) => {
    element.hidden = !all.length;
    list.show(all);
  };
  return element;
}

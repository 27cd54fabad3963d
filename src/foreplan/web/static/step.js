// One step of a run, in full: its arguments, output, checks, code and log.
import { get, post } from "./api.js";
import { args, block, fields, fill, h, href, notice, region, state, STEP_FIELDS, tag, when } from "./dom.js";
import { button, form, leave, textbox } from "./forms.js";
import { call, evidence, resolver } from "./settling.js";
import { patch, terminal, why } from "./text.js";

const part = (title, body) => body && [h("h3", title), body];

/** With `run`, the entry names its step. */
export const told = ({ at, step, kind, text }, run) =>
  h(
    "li.entry",
    h("time", when(at)),
    run && h("code", step && h("a", { href: href({ run, step }), "data-choose": step }, step)),
    terminal(text, h(`span.prose.${kind}`)),
  );

export const check = ({ check, ok, evidence: printed }) =>
  h(
    "div",
    h("span.heading", h("code.title", check), tag(ok ? "passed" : "failed", ok ? "good" : "bad")),
    !ok && printed && terminal(printed),
  );

export function stepPanel(run, signal) {
  const head = region("div", (id, title, name, reason, removed) => [
    h(
      "span.heading",
      h("code.id", id),
      h("span.title", title),
      removed && tag("removed by a revision"),
      name && state(name),
    ),
    why(reason),
  ]);
  const settling = region(
    "div",
    (id, serial, verdicts, step, given, held) =>
      verdicts?.length > 0 && [call(step, given, held), resolver(run, id, serial, verdicts)],
  );
  const telling = region("div", (id, listens) => {
    const act = (_, { text }) =>
      post("tell", { run, step: id, text }).then(() => `Your message is with the agent of ${id}.`);
    return (
      listens &&
      form(
        `Message to ${run} / ${id}`,
        act,
        textbox("A message for its agent", { required: true, rows: 1, class: "grow" }),
        button("Tell the agent", "tell"),
      )
    );
  });
  const redoing = region("div", (id, steps) => {
    const act = () => post("redo", { run, step: id }).then(() => `Step ${id} is reopened.`);
    const others = steps.filter((step) => step !== id);
    const also =
      others.length > 0 &&
      `This also reopens ${others.slice(0, 12).join(", ")}${others.length > 12 ? ` and ${others.length - 12} more` : ""}.`;
    return (
      steps.length > 0 && form(`Redoing ${run} / ${id}`, act, button("Redo", "redo", "small"), h("small.grow", also))
    );
  });
  const results = region("div", (given, output, checks, commit, landed, diff) => [
    part("Arguments", args(given)),
    part("Output", output != null && block(output || '""')),
    part("Checks", checks.length > 0 && checks.map(check)),
    part([landed ? "Landed " : "Saved, not landed ", h("code", commit?.slice(0, 10))], diff && patch(diff)),
  ]);
  const log = block("");
  const logged = h("div", part("Log", log));
  const rest = region("div", (step, story, grounds) => [
    part("Evidence", grounds.length > 0 && grounds.map(evidence)),
    part("Step", fields(step, ["tool", "role", ...STEP_FIELDS])),
    part(
      "History",
      story.length > 0 &&
        h(
          "ul",
          story.map((entry) => told(entry)),
        ),
    ),
  ]);
  const problem = region("div", notice);
  const body = h("div", settling, telling, redoing, results, logged, rest);
  const element = h("div.panel.card", { role: "region", "aria-label": "Step" });
  let id, title, row, running, progress, found, busy, loaded;
  const version = () => JSON.stringify([id, row, running, progress]);
  const name = () => head.show(id, title ?? found?.step.title, row?.[0], row?.[1], found?.removed);

  async function load() {
    if (busy || !id || (loaded === version() && !running) || document.hidden) return;
    const [asked, seen, [, , , , serial, verdicts] = []] = [id, version(), row];
    busy = true;
    const reply = await get("step", { run, step: id }).catch((error) => ({ error: error.message }));
    busy = false;
    if (asked !== id) return load();
    problem.show(reply.error);
    if (reply.error) return;
    [found, loaded, body.hidden] = [reply, seen, false];
    name();
    settling.show(id, serial, verdicts, found.step, found.args, found.receipt);
    results.show(
      verdicts?.length ? null : found.args,
      found.output,
      found.checks,
      found.commit,
      found.landed,
      found.diff,
    );
    telling.show(id, found.listens);
    redoing.show(id, found.redoes);
    rest.show(found.step, found.story, found.evidence);
    logged.hidden = !found.log;
    const following = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    if (log.raw !== found.log) terminal((log.raw = found.log), log);
    if (following) log.scrollTop = log.scrollHeight;
  }

  const timer = setInterval(load, 700); // logs are files, of which the journal says nothing
  signal.addEventListener("abort", () => clearInterval(timer));
  /** A removed step has no `row`, and nor has the planner's work on a revision. `progress` is the run's. */
  element.show = (chosen, ...standing) => {
    if (chosen !== id) {
      [body.hidden, loaded, found] = [true, null, null];
      leave(body);
      problem.show(null);
    }
    [id, title, row, running, progress] = [chosen, ...standing];
    if (!id) return fill(element, h("p.muted", "Choose a step to see its output, checks, code and log."));
    if (!head.isConnected) fill(element, head, problem, body);
    name();
    if (loaded !== version()) load();
  };
  return element;
}

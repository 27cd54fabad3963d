// One step of a run, in full: its arguments, output, checks, code and log.
import { get } from "./api.js";
import { args, block, diff, fields, fill, h, notice, region, sentence, state, STEP_FIELDS, tag, when } from "./dom.js";
import { resolver } from "./prompts.js";

const part = (title, body) => body && [h("h3", title), body];

export const told = ({ at, step, kind, text }, named) =>
  h("li.entry", h("time", when(at)), named && h("code", step ?? ""), h(`span.prose.${kind}`, text));

export function stepPanel(run, signal) {
  const head = region("div", (id, title, name, reason, serial, verdicts) => [
    h("span.heading", h("code.id", id), h("span.title", title), state(name)),
    reason && h("p.prose.muted", sentence(reason)),
    verdicts?.length > 0 && resolver(run, id, serial, verdicts),
  ]);
  const check = ({ check, ok, evidence }) =>
    h(
      "div",
      h("span.heading", h("code.title", check), tag(ok ? "passed" : "failed", ok ? "good" : "bad")),
      !ok && evidence && block(evidence),
    );
  const results = region("div", (given, output, checks, commit, landed, patch) => [
    part("Arguments", args(given)),
    part("Output", output != null && block(output || '""')),
    part("Checks", checks.length > 0 && checks.map(check)),
    part(
      [landed ? "Landed " : "Saved, not landed ", h("code", commit?.slice(0, 10))],
      patch && diff(patch.trimEnd().split("\n")),
    ),
  ]);
  const log = block("");
  const logged = h("div", part("Log", log));
  const rest = region("div", (step, story) => [
    part("Step", fields(step, ["tool", "role", ...STEP_FIELDS])),
    part(
      "History",
      story.length > 0 &&
        h(
          "ul",
          story.map((entry) => told(entry, false)),
        ),
    ),
  ]);
  const problem = region("div", notice);
  const body = h("div", results, logged, rest);
  const element = h("div.panel.card", { role: "region", "aria-label": "Step" });
  let id, mark, running, busy, loaded;

  async function load() {
    if (busy || !id || (loaded === mark && !running) || document.hidden) return;
    const [asked, version] = [id, mark];
    busy = true;
    const found = await get("step", { run, step: id }).catch((error) => ({ error: error.message }));
    busy = false;
    if (asked !== id) return load();
    problem.show(found.error);
    if (found.error) return;
    loaded = version;
    body.hidden = false;
    results.show(found.args, found.output, found.checks, found.commit, found.landed, found.diff);
    rest.show(found.step, found.story);
    logged.hidden = !found.log;
    const following = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
    if (log.raw !== found.log) fill(log, (log.raw = found.log).replace(/\x1b\[[0-9;]*m/g, ""));
    if (following) log.scrollTop = log.scrollHeight;
  }

  const timer = setInterval(load, 700); // logs are files, of which the journal says nothing
  signal.addEventListener("abort", () => clearInterval(timer));
  element.show = (step, row) => {
    if (step?.id !== id) body.hidden = true;
    [id, running, mark] = [step?.id, row?.[0] === "running", JSON.stringify([step?.id, row])];
    if (!step) return fill(element, h("p.muted", "Choose a step to see its output, checks, code and log."));
    if (!head.isConnected) fill(element, head, problem, body);
    head.show(id, step.title, row[0], row[1], row[4], row[5]);
    if (loaded !== mark) load();
  };
  return element;
}

// The review page: all that a person should know before they approve a plan.
import { get, post } from "./api.js";
import { decision } from "./decision.js";
import {
  args,
  block,
  count,
  fields,
  fill,
  h,
  notice,
  paged,
  section,
  sentence,
  setAddress,
  spell,
  stats,
  STEP_FIELDS,
  tag,
  when,
} from "./dom.js";
import { button, form } from "./forms.js";
import { graph } from "./graph.js";
import * as text from "./text.js";

const what = (step) => step.tool ?? (step.action === "role" ? (step.role ?? "executor") : step.action);
const acts = (step) => ["tool", "run"].includes(step.action) && step.effect !== "read" && !step.waive;
const repeatable = (step) => step.effect !== "once";
const listed = (title, items, draw) =>
  items?.length > 0 && section(title, paged("ul.card.list", (item) => h("li", draw(item)), 20).show(items));

const heading = (step) =>
  h(
    "span.heading",
    h("code.id", step.id),
    h("span.title", step.title),
    h(
      "span.tags",
      step.waive && tag("waived"),
      step.finished && tag("done", "good"),
      step.for_each && tag(`up to ${step.times.toLocaleString("en")} times`, "warn"),
      step.optional && tag("optional"),
      step.short_timeout && tag("timeout is shorter than effort", "warn"),
      (step.gate || step.ask) && tag(step.ask ? "asks you" : "gate", "warn"),
      acts(step) &&
        (step.irreversible ? tag("irreversible", "bad") : tag(repeatable(step) ? step.effect : "can be undone")),
      h("code.muted", what(step)),
      step.effort != null && h("span.muted.effort", typeof step.effort === "number" ? spell(step.effort) : step.effort),
    ),
  );
const call = ({ args: given, defaults = {} }) =>
  args({ ...given, ...Object.fromEntries(Object.entries(defaults).map(([name, it]) => [`${name} (default)`, it])) });
const particulars = (step) => [call(step), fields(step, STEP_FIELDS)];
const names = (ids) => ids.map((id, n) => [n ? ", " : "", h("code", id)]);

function changes({ diff: found, since_seen: seen, kind, approval }) {
  const risks = (diff) => diff.risks.map((risk) => notice(risk, "warn"));
  const since = (title, diff, ...more) =>
    diff?.lines.length > diff?.risks.length &&
    approval.state !== "approved" &&
    section(title, more, risks(diff), text.changes(diff.lines.slice(diff.risks.length)));
  return [
    since("Changes since the version that was sent back", seen?.diff, seen?.cause && h("blockquote", seen.cause)),
    kind === "child"
      ? found?.risks.length > 0 && section("Risks", risks(found))
      : since(["Changes since the approved version ", found?.small && tag("small")], found),
  ];
}

/** However many there are, none that is irreversible is folded away. */
function effectList(effects) {
  const row = (step) =>
    h(
      "li",
      heading(step),
      call(step),
      fields(step, ["run", "for_each", "when", "approvers", "not_starter", "always", "undo", "probe"]),
    );
  const { true: final = [], false: others = [] } = Object.groupBy(effects, (step) => step.irreversible);
  const size = final.length + 25;
  return section(
    "Effects",
    paged("ul.card.list", row, size).show(effects.length > size ? [...final, ...others] : effects),
  );
}

function picture({ steps, acceptance, prediction, collisions, diff: found, kind }, place) {
  const critical = prediction?.critical_path ?? [];
  const path = new Map(critical.map((id, n) => [id, critical[n + 1]]));
  const byId = new Map(steps.map((step) => [step.id, step]));
  const changed = new Set(found && kind !== "child" ? [...found.added, ...found.changed] : []);
  const detail = h("div.chosen", { "aria-live": "polite" });
  const look = (id) => {
    const step = byId.get(id) ?? {};
    const marks = [
      path.has(id) && "critical",
      step.irreversible && acts(step) && "irreversible",
      (step.gate || step.ask) && "gate",
      changed.has(id) && "changed",
    ];
    return marks.filter(Boolean).join(" ");
  };
  const used = new Set(steps.flatMap((step) => look(step.id).split(" ")).concat(collisions.length ? "collision" : []));
  const meanings = {
    critical: "critical path",
    collision: "collision",
    gate: "needs a person",
    irreversible: "irreversible",
    changed: "changed",
  };
  const legend = Object.entries(meanings).map(([name, words]) => used.has(name) && h(`span.key.${name}`, words));
  const chosen = (id) => {
    view.select(id);
    setAddress({ ...place, node: id });
    fill(detail, byId.has(id) ? [heading(byId.get(id)), particulars(byId.get(id))] : particulars(acceptance));
  };
  const view = graph({ look, chosen, legend });
  const shape = steps.map((step) => ({
    ...step,
    what: what(step),
    many: !!step.for_each,
    before: [...step.needs, ...step.after],
  }));
  if (acceptance)
    shape.push({ id: "acceptance", title: "Check the whole result", what: "checks", before: [...byId.keys()] });
  view.append(detail);
  const lay = () => {
    view.show(shape, { path, collisions: collisions.map((pair) => pair.steps) });
    if (shape.some(({ id }) => id === place.node)) chosen(place.node);
  };
  return [view, lay];
}

function trials({ trials: tried, trials_outdated: outdated, target, steps, plan, run, ok }, send, reload) {
  const any = [...steps, ...(plan.assumptions ?? []), plan.acceptance].some((part) => part?.check?.length);
  const { at, commit } = tried?.[0] ?? {};
  const words = { unrunnable: "cannot run", untried: "not tried", green: "passed", red: "failed" };
  const row = ({ step, command, verdict, ok, evidence }) =>
    h(
      "li",
      h(
        "span.heading",
        step && h("code.id", step),
        h("code.title", command),
        tag(
          words[verdict] + (ok && verdict === "red" ? ", as expected" : ""),
          ok ? "" : ["green", "untried"].includes(verdict) ? "warn" : "bad",
        ),
      ),
      evidence && h("details", { open: !ok }, h("summary", "Evidence"), text.terminal(evidence)),
    );
  const offer = form(
    `Trying ${target}`,
    () => send("try_checks").then(reload),
    h("span.muted.grow", "Trying runs this plan's check commands, on a throwaway copy."),
    button(tried ? "Try again" : "Try the checks", "try", "", { "data-busy": "Trying the checks…" }),
  );
  return (
    (tried?.length > 0 || (any && !run && ok)) &&
    section(
      ["Tried checks", at && h("small", when(at), commit && [", on ", h("code", commit.slice(0, 8))])],
      outdated && notice("The code has changed since. Try them again to see what they prove now.", "warn"),
      tried && paged("ul.card.list", row).show(tried),
      !run && offer,
    )
  );
}

export async function reviewPage(root, place, signal, { reload, restart }) {
  const target = place.plan
    ? { path: place.plan, ...(place.env && { env: place.env }) }
    : { run: place.review, step: place.step ?? "" };
  const review = await get("review", target);
  const { plan, steps, prediction, diagnostics, digest, snapshot } = review;
  const send = (name, more) =>
    post(name, { ...target, digest, snapshot, ...more }).catch((error) => {
      if (/Look at/.test(error.message))
        error.remedy = h("button", { type: "button", onclick: restart }, "Show the latest");
      throw error;
    });
  const effects = steps.filter(acts);
  const irreversible = effects.filter((step) => step.irreversible).length;
  const [view, lay] = picture(review, place);
  const every = paged(
    "ul.card.list.steps",
    // No scope or command is left folded away, even one that the plan says changes nothing.
    (step) => {
      const open =
        !step.waive && (step.check.length > 0 || step.writes.length > 0 || (step.run != null && !acts(step)));
      return h("li", h("details", { open }, h("summary", heading(step)), particulars(step)));
    },
    30,
  );
  const find = ({ target: { value } }) =>
    every.show(steps.filter((step) => JSON.stringify(Object.values(step)).toLowerCase().includes(value.toLowerCase())));
  const problem = ({ severity, message, remedy, line }) =>
    h(
      "span.heading",
      tag(severity, severity === "error" ? "bad" : "warn"),
      h("span.title", sentence(message), ". ", h("span.muted", remedy)),
      line && h("small", `line ${line}`),
    );
  const problems = (title, severity) =>
    listed(
      title,
      diagnostics.filter((found) => found.severity === severity),
      problem,
    );
  const workspace = fields({ setup: review.setup, check: review.landing_checks }, ["setup", "check"]);
  const { summary, opened = [], remedy } = review.confinement ?? {};
  const sandbox = [summary && sentence(summary), opened.length && `They may also ${opened.join(", ")}.`, remedy];
  const inherited = Object.keys(review.inputs)
    .filter((name) => !plan.inputs?.some((input) => input.name === name))
    .map((name) => ({ name, description: "From its run." }));
  const [cause, wanted] = text.withPatch(review.cause);
  const guessed = prediction?.guessed.length;

  fill(
    root,
    h(
      "header",
      h("h1", plan.title, review.kind !== "plan" && tag(review.kind === "child" ? "Child plan" : "Revision", "warn")),
      plan.goal && h("p.goal", plan.goal),
      cause && h("p.muted.prose", sentence(cause)),
      stats(
        ["Steps", count(steps.length)],
        prediction && [
          "Predicted",
          [
            spell(prediction.seconds),
            h("small", ` on ${count(review.lanes, "lane")}`, guessed > 0 && `, ${count(guessed)} guessed`),
          ],
        ],
        prediction && ["In series", spell(prediction.serial_seconds)],
        ["Effects", [count(effects.length), irreversible > 0 && h("small", ` (${count(irreversible)} irreversible)`)]],
        ["Gates", count(steps.filter((step) => step.gate || step.ask).length)],
        ["On failure", review.on_failure],
        plan.overlap && ["Overlap", plan.overlap],
      ),
    ),
    problems("Errors", "error"),
    review.from_pull_request &&
      h(
        "section",
        notice(
          "This plan was made from a pull request's comments and checks, which others wrote. Read it all.",
          "warn",
        ),
      ),
    wanted && section("What the agent changed outside its scope", wanted),
    changes(review),
    h("section", view),
    h(
      "div.columns",
      h(
        "div",
        listed("Environment", review.environment && [review.environment], (it) => [
          h("span.heading", h("code.id", it.name), !it.after_met && tag(`has yet to finish in ${it.after}`, "warn")),
          args(it.variables),
          fields(it, ["gated", "after", "unset"]),
        ]),
        listed("Questions", plan.questions, (q) => [
          h("span.heading", h("code.id", q.id), h("span.title", q.text), q.answer == null && tag("open", "warn")),
          fields(q, ["answer", "blocks"]),
        ]),
        effects.length > 0 && effectList(effects),
        problems("Warnings", "warning"),
        listed("Assumptions", review.assumptions, (a) => [
          h("p.prose", a.id && [h("code.id", a.id), " "], a.text),
          fields({ affects: "all steps", else: "replan", timeout: a.else === "hold" ? "1h" : null, ...a }, [
            "check",
            "tool",
            "args",
            "expect",
            "affects",
            "else",
            "timeout",
          ]),
        ]),
        listed("Calls that the run has made", review.calls_made, (it) => [
          h(
            "span.heading",
            h("code.id", it.step),
            h("code.title", it.tool ?? it.command),
            !it.certain && tag("may have acted", "warn"),
          ),
          args(it.args),
        ]),
        listed("Policies", review.policies, ({ steps: ids, demands, place }) =>
          h("p", names(ids), `: ${demands.join("; ")} `, h("small.muted", place)),
        ),
        listed("What an undo keeps", review.kept, ({ steps: ids, after }) =>
          h("p", names(ids), after.length > 1 ? ", once one of " : ", once ", names(after), " has acted"),
        ),
        listed("Collisions", review.collisions, ({ steps: [a, b], over }) =>
          h("p", h("code", a), " and ", h("code", b), " cannot run together: both claim ", h("code", over)),
        ),
        listed("Shared files", review.shared, ({ files, steps: ids }) =>
          h("p", h("code", files), " may be changed by ", names(ids), " at the same time; git merges their work"),
        ),
        trials(review, send, reload),
        section(
          [
            "Steps",
            steps.length > 24 &&
              h("input", { type: "search", oninput: find, "aria-label": "Find a step", placeholder: "Find a step" }),
          ],
          every.show(steps),
        ),
        listed("Acceptance", review.acceptance && [review.acceptance], particulars),
        workspace && section("Workspace commands", h("ul.card.list", h("li", workspace))),
        listed("Sandbox", sandbox.filter(Boolean), (line) => line),
        listed("Inputs", [...(plan.inputs ?? []), ...inherited], (i) => [
          h("span.heading", h("code.id", i.name), h("span.title", i.description)),
          i.name in review.inputs
            ? fields({ ...i, value: JSON.stringify(review.inputs[i.name]) }, ["value", "type", "choices"])
            : fields(i, ["type", "default", "choices"]),
        ]),
        plan.output != null && section("Output", block(JSON.stringify(plan.output, null, 2))),
        listed("Out of scope", plan.out_of_scope, (text) => h("p.prose", text)),
        listed("Decisions", plan.decisions, (text) => h("p.prose", text)),
        plan.sections?.map(({ title, text }) => section(title, h("p.prose", text))),
      ),
      h("aside", { "aria-label": "Decision" }, decision(review, send, { reload, restart })),
    ),
  );
  lay();
}

// The review page's buttons. Each sends the digest that the page shows.
import { h, href, sentence, state, when } from "./dom.js";
import { button, form, textbox, WORDLESS } from "./forms.js";

function judging(review, send, { reload, restart }) {
  const { kind, run, target, ok, approval } = review;
  const unplaced = review.needs_environment && !review.environment;
  const why = textbox("What should change", { required: true, placeholder: "Or say what should change" });
  const act = async (name, { text }) => {
    await send(name, { text });
    if (!run) return name === "revise" ? restart() : reload();
    location.hash = href({ run });
    return name === "approve" ? `You approved ${target}.` : `You sent ${target} back, with your words.`;
  };
  const revise = (name) =>
    button("Ask for a revision", name, "", { "data-busy": "The planner is at work. This can take minutes." });
  const objections =
    kind === "child" // its planner step writes it again, with the reason in hand
      ? revise("reject")
      : [(!run || (kind === "revision" && target === run)) && revise("revise"), button("Reject", "reject", "danger")];
  const about = `Review of ${target}`;
  if (approval.state === "approved")
    return !run && h("details", h("summary", "Revise or reject"), form(about, act, why, objections));
  const approve = button("Approve", "approve", "primary.wide", { ...WORDLESS, disabled: !ok || unplaced });
  return form(about, act, approve, why, objections);
}

function starting({ plan, last, target }, send) {
  const inputs = plan.inputs ?? [];
  const field = ({ name, description, type = "string", default: usual }) =>
    h(
      "label.input",
      h("span", h("code", name), " ", h("span.muted", description ?? "")),
      h("input", {
        name: `input:${name}`,
        required: usual == null,
        autocomplete: "off",
        placeholder: usual == null ? ({ boolean: "yes or no", string: "" }[type] ?? type) : JSON.stringify(usual),
      }),
    );
  const act = async (choice, values) => {
    const given = inputs.map(({ name }) => [name, values[`input:${name}`]]).filter(([, value]) => value);
    const again = choice === "again" || !!values.again;
    const { run, joined } = await send("start", { inputs: Object.fromEntries(given), again });
    location.hash = href({ run, joined });
  };
  return form(
    `Starting ${target}`,
    act,
    inputs.map(field),
    inputs.length > 0 &&
      h("label.check", h("input", { type: "checkbox", name: "again" }), "Run again if these inputs have run"),
    last?.ended
      ? button("Run again", "again", "wide")
      : button(last ? "Go on with its run" : "Start run", "start", "primary.wide"),
  );
}

// An approval and a run are each for one environment, so each has a review of its own.
function choosing({ target, environments, environment, needs_environment: needed }) {
  const link = (env) =>
    env === environment?.name
      ? h("b", { "aria-current": "true" }, env)
      : h("a", { href: href({ plan: target, env }) }, env);
  return (
    environments.length > 0 &&
    h(
      "nav",
      { "aria-label": "Environments" },
      h(
        "p",
        "Environment: ",
        environments.flatMap((env, n) => [n > 0 && " · ", link(env)]),
      ),
      needed && !environment && h("p.muted", "This plan has effects. Choose where it is to run."),
    )
  );
}

export function decision(review, send, again) {
  const { approval, digest, run, last } = review;
  const its = run ?? last?.run;
  return h(
    "div.decision.card",
    { tabindex: -1 },
    choosing(review),
    h(
      "p",
      state(approval.state === "awaited" ? "unapproved" : approval.state),
      approval.by &&
        h("span.muted", ` ${approval.state === "stale" ? "· approved " : ""}by ${approval.by}, ${when(approval.at)}`),
    ),
    !/awaits approval( for \S+)?$/.test(approval.reason) && approval.reason && h("p", sentence(approval.reason)),
    h(
      "code.digest",
      { title: "Your decision is for this digest and no other" },
      h("b", digest.slice(0, 15)),
      digest.slice(15),
    ),
    its && h("p.muted", "Its run: ", h("a", { href: href({ run: its }) }, its)),
    !review.ok && h("p.muted", "Its errors must be mended before it can be approved."),
    approval.state === "approved" && !run && starting(review, send),
    judging(review, send, again),
  );
}

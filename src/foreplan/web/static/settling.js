// Settling a step that is in doubt or has failed: first what it did, and then the verdicts.
import { post } from "./api.js";
import { args, block, fields, h, sentence, tag, when } from "./dom.js";
import { button, form, textbox, WORDLESS } from "./forms.js";

const ACTED = { true: "after it had acted", false: "and did not act", null: "and may have acted" };

export const receipt = (r) => [
  h(
    "span.heading",
    h("code.id", r.step),
    h("code.title", r.tool ?? r.command),
    !r.ok && tag(`failed, ${ACTED[r.acted]}`, "bad"),
    r.acted !== false &&
      (r.undone_at ? tag("undone") : r.reversible ? tag("can be undone") : tag("irreversible", "bad")),
  ),
  args(r.args),
  r.output && block(r.output),
  h(
    "p.where",
    `${when(r.at)} · version ${r.version}, approved by ${r.approved_by}`,
    r.confirmed_by && ` · confirmed by ${r.confirmed_by}`,
    r.environment && ` · in ${r.environment}`,
    r.inputs_by && ` · inputs chosen by ${r.inputs_by}`,
    r.settled_by && ` · settled by ${r.settled_by}`,
    " · key ",
    h("code", r.key.slice(0, 12)),
  ),
];

/** The output of a step that a gate needs. */
export const evidence = ({ step, output, at }) =>
  h("div.evidence", h("p.where", h("code", step), ` ended at ${when(at)}`), output && block(output));

export const call = (step, given, held) =>
  h(
    "div.call",
    held
      ? [h("p.warning", "It holds a receipt for this call:"), receipt(held), fields(step, ["undo"])]
      : [fields(step, ["title", "tool", "run", "role", "undo", "probe"]), args(given)],
  );

const NAMES = { done: "Done", retry: "Retry", failed: "Give up" };
const SAID = { done: "is marked as done", retry: "is to be tried again", failed: "is marked as failed" };

/** Each button names the fact under which it is right, and says what it does. */
export function resolver(run, step, serial, verdicts) {
  const done = verdicts.find(({ verdict }) => verdict === "done");
  const act = async (verdict, { text }) => {
    await post("resolve", { run, step, serial, verdict, text });
    return `Step ${step} of ${run} ${SAID[verdict]}.${verdict === "done" ? " Any checks that it has must still pass." : ""}`;
  };
  const choice = ({ verdict, when: fact, does }) =>
    h(
      "div.choice",
      button(fact ? sentence(`${fact}: ${verdict}`) : NAMES[verdict], verdict, "", verdict === "done" ? {} : WORDLESS),
      !does.includes("JSON") && h("small", does),
    );
  const placeholder = `Its output, as JSON, ${done?.needed ? "which is needed" : "if it is known"}`;
  return form(
    `Settling ${run} / ${step}`,
    act,
    done && textbox("Its output, as JSON", { rows: 1, placeholder }),
    verdicts.map(choice),
  );
}

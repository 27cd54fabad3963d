// Undoing a run: first what would be reversed and what would stay, and then the button.
import { get, post } from "./api.js";
import { count, fill, h, href, notice, paged, section } from "./dom.js";
import { button, form } from "./forms.js";
import { receipt } from "./settling.js";

export async function undoPage(root, { undo: run, force }, signal, { restart }) {
  const [found, plain] = await Promise.all([get("undo", { run, force: !!force }), get("undo", { run })]);
  const listed = (title, receipts, size = 50) =>
    receipts.length > 0 && section(title, paged("ul.card.list", (it) => h("li", receipt(it)), size).show(receipts));
  const act = async () => {
    const { state } = await post("undo", { run, force: !!force, digest: found.digest }).catch((error) => {
      throw Object.assign(error, { remedy: h("button", { type: "button", onclick: restart }, "Show the latest") });
    });
    location.hash = href({ run });
    return state === "undone" && `Run ${run} is undone.`;
  };
  const kept = plain.kept.map(({ step }) => step).join(", ");
  const anything = found.undone.length + found.first.length > 0;
  fill(
    root,
    h("h1", `Undo ${run}`),
    h("p.muted", "Effects are reversed one at a time, latest first. The run cannot go on afterwards."),
    h(
      "div.columns",
      h(
        "div",
        found.first.length > 0 && section("Runs first", h("p", h("code", found.first.join(", ")))),
        listed("Undoes", found.undone) || section("Undoes", h("p.empty", "No effect can be reversed.")),
        listed("Keeps", found.kept),
        listed("Cannot undo", found.irreversible, Infinity),
      ),
      h(
        "aside",
        h(
          "div.decision.card",
          kept &&
            notice(
              `Step ${plain.blockers.join(", ")} cannot be undone, and depended on ${kept}. ` +
                (force ? "Undoing that may lose all that is left." : "So that is kept."),
              "warn",
              h("a", { href: href({ undo: run, force: force ? "" : "yes" }) }, force ? "Keep it" : "Undo that too"),
            ),
          form(
            `Undoing ${run}`,
            act,
            anything &&
              button(`Undo ${count(found.undone.length, "effect")}`, "undo", "danger.wide", {
                "data-busy": "Undoing…",
              }),
            h("a.button.wide", { href: href({ run }) }, "Back to the run"),
          ),
        ),
      ),
    ),
  );
}

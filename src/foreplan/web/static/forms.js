// Forms. The page is redrawn as runs move, so a form may go at any moment: what it held or was told must not.
import { fill, h, notice, sentence } from "./dom.js";

const outcomes = document.getElementById("outcomes");
const shown = new Map(); // the forms on this page, by key

/** Says how an action went. A refusal stays until it is dismissed, and a success until the next one. */
export function report(text, tone = "good") {
  if (tone === "good") outcomes.querySelector(".good")?.remove();
  const close = h("button.close", { type: "button", "aria-label": "Dismiss", onclick: () => said.remove() }, "×");
  const said = notice(text, tone, close);
  if (tone === "good") said.role = "status";
  outcomes.append(said);
}

const draft = (key) => JSON.parse(sessionStorage.getItem(key) ?? "{}");
const boxes = (element) => [...element.querySelectorAll("textarea[name], input[name]:not([type=checkbox])")];

/** Call this when the person leaves a page, or a part of one. What they typed there is kept for their return. */
export function leave(part = document) {
  for (const [key, element] of shown) if (part.contains(element)) shown.delete(key);
}

new MutationObserver(() => {
  for (const [key, element] of shown) {
    if (element.isConnected || element.busy) continue;
    shown.delete(key);
    const words = Object.values(draft(key)).join(" ").trim();
    const unsent = words && `What you had typed was not sent: ${words}`;
    if (element.refusal || unsent)
      report(
        [`${element.about}: ${element.refusal ?? "this has moved on."}`, unsent].filter(Boolean).join("\n"),
        "bad",
      );
    sessionStorage.removeItem(key);
  }
}).observe(document.querySelector("main"), { childList: true, subtree: true });

/**
 * `about` names the form, for people and across redraws. `act` is handed the pressed button's value and the
 * fields, and may give words that acknowledge it.
 */
export function form(about, act, ...children) {
  const key = `form ${about}`;
  const problem = h("div.problem");
  const all = h("fieldset", children);
  const typed = () => Object.fromEntries(boxes(all).flatMap(({ name, value }) => (value ? [[name, value]] : [])));
  const keep = () => sessionStorage.setItem(key, JSON.stringify(typed()));

  function refuse({ message, remedy }) {
    element.refusal = message;
    fill(problem, notice(message, "bad", remedy));
  }

  async function submit(event) {
    event.preventDefault();
    const pressed = event.submitter;
    const values = Object.fromEntries(new FormData(element));
    if (pressed?.dataset.wordless != null && values.text?.trim())
      return fill(
        problem,
        notice(`“${pressed.textContent}” would leave out what you typed. Send that, or clear it.`, "warn"),
      );
    fill(problem, pressed?.dataset.busy && h("p.muted.busy", { role: "status" }, pressed.dataset.busy));
    element.refusal = null;
    all.disabled = element.busy = true;
    sessionStorage.removeItem(key); // before `act`, which may draw this form's successor
    try {
      const said = await act(pressed?.value, values);
      element.reset();
      fill(problem);
      if (typeof said === "string") report(said);
    } catch (error) {
      fill(problem);
      if (error.recorded)
        report(`${about}: that is recorded, but the run cannot go on.\n${sentence(error.message)}`, "warn");
      else if (element.isConnected) (refuse(error), keep());
      else
        report(
          [`${about}: ${error.message}`, ...Object.values(typed()).map((it) => `You had typed: ${it}`)].join("\n"),
          "bad",
        );
    }
    all.disabled = element.busy = false;
    if (element.refusal) pressed?.focus();
  }

  // The second half of a double click may land on a button that has only just appeared.
  const single = (event) => event.detail > 1 && event.target.matches("button") && event.preventDefault();
  const element = Object.assign(h("form", { onsubmit: submit, onclick: single, oninput: keep }, all, problem), {
    about,
  });
  const [before, kept] = [shown.get(key), draft(key)];
  for (const box of boxes(all)) box.value = kept[box.name] ?? "";
  if (before?.refusal) refuse({ message: before.refusal });
  const focused = before?.contains(document.activeElement) && document.activeElement.name;
  if (focused) queueMicrotask(() => element.elements[focused]?.focus({ preventScroll: true }));
  shown.set(key, element);
  return element;
}

export const button = (label, value, tone = "", more = {}) => h(`button.${tone}`, { value, ...more }, label);

/** For a button that sends none of its form's text. */
export const WORDLESS = { formnovalidate: true, "data-wordless": true };

export const textbox = (label, more = {}, tag = "textarea") =>
  h(tag, { name: "text", autocomplete: "off", "aria-label": label, placeholder: label, rows: 2, ...more });

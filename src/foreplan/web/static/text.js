// Programs' text, as git and a terminal show it.
import { fill, h, sentence } from "./dom.js";

const rows = (lines, tone) =>
  h(
    "pre.diff",
    { tabindex: 0 },
    lines.map((line) => h(`span.${tone(line) ?? ""}`, line || " ")),
  );
const SIGNS = { "+": "plus", "-": "minus" };

/** The changes between two versions of a plan. */
export const changes = (lines) => rows(lines, (line) => (line[0] === "~" ? "head" : SIGNS[line[0]]));

/** What git printed. Inside a hunk, a line that starts with "--- " is a removed one, and no file's header. */
export function patch(text) {
  let inside = false;
  return rows(text.trimEnd().split("\n"), (line) => {
    if (/^(diff |@@)/.test(line)) inside = line[0] === "@";
    return inside ? { ...SIGNS, "@": "hunk" }[line[0]] : "head";
  });
}

// A control sequence, a title or link, a character set, a lone control that moves the cursor, or plain text.
const TOKENS =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b(?:[()].|[78=>])|([\r\n\b\x07])|([^\x1b\r\n\b\x07]+|\x1b)/g;
const COLOURS = ["", "bad", "good", "warn", "blue", "purple", "cyan", ""];

function styled({ colour, weight }, codes) {
  for (let n = 0; n < codes.length; n++) {
    const code = codes[n];
    if (code === 0 || code === 22) weight = "";
    if (code === 1 || code === 2) weight = ["bold", "dim"][code - 1];
    if (code === 0 || code === 39) colour = "";
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) colour = COLOURS[code % 10];
    if (code === 38 || code === 48) n += codes[n + 1] === 5 ? 2 : 4;
  }
  return { colour, weight };
}

/** Each line's characters and their styles, after progress bars have written over themselves. */
function screen(text) {
  const lines = [[]];
  let [row, column, style] = [0, 0, { colour: "", weight: "" }];
  for (const [, given, command, control, plain] of text.matchAll(TOKENS)) {
    const [line, number] = [lines[row], parseInt(given) || 0];
    if (plain) for (const letter of plain) line[column++] = [letter, style];
    else if (control === "\n") ((lines[++row] ??= []), (column = 0));
    else if (control === "\r") column = 0;
    else if (control === "\b" || command === "D") column = Math.max(column - (number || 1), 0);
    else if (command === "G") column = Math.min(Math.max(number - 1, 0), line.length);
    else if (command === "A" || command === "F") [row, column] = [Math.max(row - (number || 1), 0), 0];
    else if (command === "K") line.length = number ? 0 : Math.min(column, line.length);
    else if (command === "m") style = styled(style, given.split(";").map(Number));
  }
  return lines;
}

/** Fills an element with a program's output. */
export function terminal(text, element = h("pre", { tabindex: 0 })) {
  if (!/[\x1b\r\b]/.test(text)) return fill(element, text);
  const runs = [];
  for (const [n, line] of screen(text).entries()) {
    for (const [letter, style] of [...(n ? [["\n"]] : []), ...Array.from(line, (cell) => cell ?? [" "])]) {
      if (!runs.length || (style && style !== runs.at(-1).style)) runs.push({ style, text: "" });
      runs.at(-1).text += letter;
    }
  }
  const span = ({ style, text }) =>
    style?.colour || style?.weight ? h(`span.ansi.${style.colour}.${style.weight}`, text) : text;
  return fill(element, runs.map(span));
}

/** Words, and the diff that follows them, if one does. */
export function withPatch(text) {
  const at = text.search(/^diff --git /m);
  return at < 0 ? [text] : [text.slice(0, at).trimEnd(), patch(text.slice(at))];
}

/** Why something stands as it does, which may end with what a program printed. */
export const why = (text, selector = "p.prose.muted") => text && terminal(sentence(text), h(selector));

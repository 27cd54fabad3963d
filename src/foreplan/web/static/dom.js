// Building elements. Strings become text nodes, and the content policy forbids every way to parse markup.

// Control characters, and those that hide or reorder text, are spelled out: people approve what they see.
const UNSEEN =
  /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]|\r(?!\n|$)/gu;
const visible = (text) => String(text).replace(UNSEEN, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

export function fill(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  const fragment = new DocumentFragment();
  for (const child of kept) fragment.append(child instanceof Node ? child : visible(child));
  element.replaceChildren(fragment);
  return element;
}

/** h("a.link.small", {href}, "text"). Properties that start with "on" are listeners. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = /^(svg|path)$/.test(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(children[0]?.constructor === Object ? children.shift() : {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Draws only when the data has changed, so that focus, selections and half-typed answers survive. */
export function region(selector, draw) {
  const element = h(selector);
  let drawn;
  element.show = (...data) => {
    const key = JSON.stringify(data);
    if (key !== drawn) fill(element, draw(...data));
    drawn = key;
    return element;
  };
  return element;
}

/** A list whose unchanged items stay in place. */
export function keyed(selector, draw) {
  const element = h(selector);
  let kept = new Map();
  element.show = (items) => {
    const keys = items.map((item) => JSON.stringify(item));
    const next = new Map(keys.map((key, n) => [key, kept.get(key) ?? draw(items[n])]));
    for (const [key, child] of kept) if (!next.has(key)) child.remove();
    [...next.values()].forEach((child, n) => {
      if (element.children[n] !== child) element.insertBefore(child, element.children[n] ?? null);
    });
    kept = next;
    return element;
  };
  return element;
}

/** A long list, a page at a time. */
export function paged(selector, draw, size = 100) {
  let items = [];
  let limit = size;
  const list = keyed(selector, draw);
  const more = h("button.more", { type: "button", onclick: () => ((limit += size * 5), element.show(items)) });
  const element = h("div", list, more);
  element.show = (all) => {
    items = all;
    list.show(items.slice(0, limit));
    more.hidden = items.length <= limit;
    fill(more, `Show more (${count(items.length - limit)} left)`);
    return element;
  };
  return element;
}

export const href = (place) => `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
/** Changes the address without leaving the page, so that a reload or a copied link comes back here. */
export const setAddress = (place) => history.replaceState(null, "", href(place));
export const section = (title, ...body) => h("section", h("h2", title), body);
export const state = (name) => h(`span.state.${name}`, name.replace("_", " "));
export const tag = (text, tone = "") => h(`span.tag.${tone}`, text);
export const sentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1));
export const notice = (text, tone = "bad", ...more) =>
  text && h(`div.notice.${tone}`, { role: "alert" }, h("span", sentence(text.replaceAll("\n  ", "\n"))), more);
export const block = (text) => h("pre", { tabindex: 0 }, text);
export const stats = (...pairs) =>
  h(
    "dl.stats",
    pairs.filter(Boolean).map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

/** Names and values. Values are JSON, so that 17 and "17" look different. */
export function args(values) {
  const pairs = Object.entries(values ?? {});
  const row = ([name, value]) => [h("dt", name), h("dd", h("code", JSON.stringify(value, null, 1)))];
  return pairs.length > 0 && h("dl.fields", pairs.map(row));
}

/** The given fields of a step, in order, leaving out those that are unset. */
export function fields(step, names) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const rows = names.flatMap((name) => {
    const values = [step[name] ?? []].flat();
    const short = ["needs", "after", "blocks", "affects", "writes", "uses"].includes(name);
    const prose = ["accept", "ask", "waive", "instructions", "answer"].includes(name);
    const shown = (short ? [values.join(", ")] : values.map(text)).filter(Boolean);
    return shown.length
      ? [
          h("dt", name),
          h(
            "dd",
            shown.map((value) => h(prose ? "p" : "code", value)),
          ),
        ]
      : [];
  });
  return rows.length > 0 && h("dl.fields", rows);
}

export const STEP_FIELDS =
  "instructions run ask value wait signal for_each when needs after always approvers not_starter writes uses produces returns check \
expect accept verifies task undo probe owner queue retries timeout waive".split(" ");

export const count = (n, noun) => n.toLocaleString("en") + (noun ? ` ${noun}${n === 1 ? "" : "s"}` : "");

export function spell(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 59.5) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)}s`;
  const [big, small, unit] = seconds < 3570 ? ["m", "s", 1] : ["h", "m", 60];
  const whole = Math.round(seconds / unit);
  return `${Math.floor(whole / 60)}${big}${whole % 60 ? ` ${whole % 60}${small}` : ""}`;
}

export function when(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium", hour12: false });
}

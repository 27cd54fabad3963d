// Speaking to the server. This file's own address holds the token, so every path is taken from it.
import { fill } from "./dom.js";

const address = (path, query) => new URL(`../${path}?${new URLSearchParams(query)}`, import.meta.url);
const GONE = "The server does not answer. Start foreplan serve again, and open the address that it prints.";

// A number that a double would round, such as a long id or an exact amount, is kept as the server wrote it.
function exact(key, value, { source } = {}) {
  const long = typeof value === "number" && /^-?[\d.]{16,}$/.test(source);
  return long && String(value) !== source.replace(/\.0$/, "") ? JSON.rawJSON(source) : value;
}
const parse = (text) => JSON.parse(text, /[\d.]{16}/.test(text) ? exact : undefined);

async function call(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response || response.status === 401) throw new Error(GONE);
  const text = await response.text();
  if (response.ok) return parse(text);
  const { error, recorded } = text.startsWith("{")
    ? JSON.parse(text)
    : { error: `${text}. See the server's terminal.` };
  throw Object.assign(new Error(error), { recorded });
}

export const get = (name, query) => call(address(`api/${name}`, query));

// Under the page's no-referrer policy, a browser may send "null" as a POST's origin.
export const post = (name, body) =>
  call(address(`api/${name}`), { method: "POST", body: JSON.stringify(body), referrerPolicy: "strict-origin" });

/** Calls back with (news, first) until the signal aborts. After `first`, all that came before is void. */
export function follow(query, signal, heard) {
  const status = document.getElementById("connection");
  let source;
  const connect = () => {
    source?.close();
    fill(status);
    // Browsers allow a host six connections, so hidden tabs give theirs up.
    if (signal.aborted || document.hidden) return;
    let first = true;
    source = new EventSource(address("events", query));
    source.onopen = () => (first = true);
    source.onmessage = ({ data }) => {
      const fresh = first;
      first = false;
      fill(status);
      heard(parse(data), fresh);
    };
    source.onerror = () => {
      const refused = source.readyState === EventSource.CLOSED;
      fill(status, refused ? "Disconnected. Open the address that foreplan serve printed." : "Reconnecting…");
    };
  };
  document.addEventListener("visibilitychange", connect, { signal });
  signal.addEventListener("abort", connect);
  connect();
}

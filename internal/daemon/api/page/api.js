// The session lives in this origin's storage. A cookie would go to every port on the host.
const sessionKey = "egressbox.session.v1";
const silenceLimit = 25000; // serve sends something every 10 seconds

export const hasSession = () => localStorage.getItem(sessionKey) !== null;
export const forgetSession = () => localStorage.removeItem(sessionKey);

// Calls back when another tab signs in or out.
export function onSessionChange(listener) {
  addEventListener("storage", ({ key }) => (key === sessionKey || key === null) && listener());
}

async function request(method, path, body, signal) {
  const headers = { Authorization: `Bearer ${localStorage.getItem(sessionKey)}`, "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body), credentials: "omit" })
    .catch(() => { throw new Error("serve does not answer"); });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `serve answered ${response.status}`), { status: response.status });
}

export async function call(method, path, body) {
  return (await request(method, path, body, AbortSignal.timeout(20000))).json();
}

export async function signIn(code) {
  const { session } = await call("POST", "/v1/sessions", { code });
  localStorage.setItem(sessionKey, session);
}

// Passes each event to handle until the stream ends or falls silent. EventSource cannot send a token.
export async function follow(signal, handle) {
  const silence = new AbortController();
  let watchdog = setTimeout(() => silence.abort(), silenceLimit);
  try {
    const response = await request("GET", "/v1/events", undefined, AbortSignal.any([signal, silence.signal]));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read();
      if (done) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(() => silence.abort(), silenceLimit);
      const events = (rest + value).split("\n\n");
      rest = events.pop();
      for (const event of events) {
        const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(event) ?? [];
        if (name) handle(name, JSON.parse(data));
      }
    }
  } finally {
    clearTimeout(watchdog);
    silence.abort();
  }
}

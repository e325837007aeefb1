import { GoTrueClient } from "@supabase/auth-js";

const url = "http://localhost:1234";
async function timedFetch(address, options) {
  const response = await fetch(address, { ...options, signal: AbortSignal.timeout(20_000) });
  // Without `expires_at`, the library counts from `expires_in` on the device's own clock.
  return FIXED && response.ok ? Response.json({ ...(await response.json()), expires_at: undefined }) : response;
}
const auth = new GoTrueClient({ url, fetch: timedFetch, headers: {}, lock: (_name, _limit, work) => work() });
let renewals = 0;
auth.onAuthStateChange((event) => event === "TOKEN_REFRESHED" && renewals++);
// The times of the latest uses in a row that each had to wait for a new token.
window.waits = [];

let words;
const unsent = [];
Object.assign(window, { words: () => words, add: (word) => unsent.push(word) });
for (;;) {
  const before = renewals;
  const { data } = await auth.getSession().catch(() => ({}));
  window.waits = renewals > before ? [...window.waits, performance.now()] : [];
  if (!data?.session) await auth.signInAnonymously().catch(() => {});
  const response = await timedFetch(`${url}/words?${unsent.splice(0)}`).catch(() => {});
  if (response?.ok) words = (await response.json().catch(() => ({ words }))).words;
  await new Promise((resolve) => setTimeout(resolve, 5000));
}

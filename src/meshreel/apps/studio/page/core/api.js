// Requests to the server.

/** The server's answer was no. A request that never arrived fails with another error. */
export class Refusal extends Error {
  constructor(status, { error, field }) {
    super(error ?? "The studio has a fault. Its terminal has the details.");
    this.status = status;
    this.field = field;
  }
}

export function address(path, query) {
  return `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
}

export async function request(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response;
}

export async function get(path, query, options) {
  return (await request(address(path, query), options)).json();
}

export async function post(path, body = {}) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await request(address(path), options)).json();
}

export function explain(error) {
  return error instanceof Refusal ? error.message : "The studio cannot be reached, so that was not done.";
}

// What the gateway says of its engines.

import { get } from "./api.js";

export const DEFAULT_ENGINE = "dask";

// Returns them by name. During an upgrade, an older replica may answer that it has no such route.
export async function engines() {
  try {
    const { items } = await get("/engines");
    return new Map(items.map((engine) => [engine.name, engine]));
  } catch (error) {
    if (error.status === 404) return new Map();
    throw error;
  }
}

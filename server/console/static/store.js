// A value that lives outside any page, and that components can follow.

import { useLayoutEffect, useState } from "./view.js";

export function store(value) {
  const followers = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const follow of followers) follow(next);
    },
    /** A hook: the value, with a redraw whenever it is set. */
    use() {
      const [, follow] = useState(value);
      useLayoutEffect(() => {
        followers.add(follow);
        follow(value);
        return () => followers.delete(follow);
      }, []);
      return value;
    },
  };
}

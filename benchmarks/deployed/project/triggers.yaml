triggers:
  - event: order.flagged
    agent: desk
    user: billing
    goal: Ship the order that the event names
  - event: order.flagged
    agent: desk
    tenant: ritz.fr
    user: wang
    goal: Ship the order that the event names
  - event: papers.wanted
    agent: desk
    user: billing
    goal: Forward the order's papers
  - event: echoed
    agent: echo
    user: echo
    goal: Say hello
  - event: order.broken
    agent: refunding
    user: billing
  - event: order.refunded
    agent: shipping
    user: billing
publish:
  refunding: order.refunded
  echo: echoed

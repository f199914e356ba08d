# The Bundle's spec. `hubctl apply --to` gives the targets here.
defaultNamespace: guestbook
components:
  - {name: app, path: ., timeout: 2m}
rollout:
  onFailure: Rollback
  stages:
    - {name: canary, clusterSelector: {matchLabels: {env: staging}}}
    - {name: production}

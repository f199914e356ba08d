apiVersion: v1
kind: ConfigMap
metadata:
  name: guestbook
data:
  PODINFO_UI_MESSAGE: Welcome to the guestbook
  PODINFO_CACHE_SERVER: tcp://redis:6379

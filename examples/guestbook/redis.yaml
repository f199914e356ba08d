# Holds the guestbook's entries, in memory only.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  replicas: 1
  selector:
    matchLabels: {app: guestbook, tier: redis}
  template:
    metadata:
      labels: {app: guestbook, tier: redis}
    spec:
      containers:
        - name: redis
          image: redis:7.2-alpine
          args: [--save, ""]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: guestbook, tier: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}

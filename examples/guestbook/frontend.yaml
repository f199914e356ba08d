# podinfo, a small web server. It shows the greeting, and keeps what is posted to /cache/NAME in Redis.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frontend
spec:
  replicas: 2
  selector:
    matchLabels: {app: guestbook, tier: frontend}
  template:
    metadata:
      labels: {app: guestbook, tier: frontend}
    spec:
      containers:
        - name: frontend
          image: stefanprodan/podinfo:6.7.1
          envFrom:
            - configMapRef: {name: guestbook}
          ports:
            - {name: http, containerPort: 9898}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: frontend
spec:
  selector: {app: guestbook, tier: frontend}
  ports:
    - {name: http, port: 80, targetPort: http}

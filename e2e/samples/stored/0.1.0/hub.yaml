---
apiVersion: v1
kind: Namespace
metadata:
  name: fairlead-system
---
apiVersion: v1
data:
  tls.crt: >-
    LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJjekNDQVJtZ0F3SUJBZ0lVSUhBcllNVGs0eFlkWUZEc0FFV0IvV0g5VDJnd0NnWUlLb1pJemowRUF3SXcKRmpFVU1CSUdBMVVFQXd3TFJtRnBjbXhsWVdRZ1EwRXdIaGNOTWpjd01UQXpNREF3TURBd1doY05NemN3TVRBeApNREF3TURBd1dqQVdNUlF3RWdZRFZRUUREQXRHWVdseWJHVmhaQ0JEUVRCWk1CTUdCeXFHU000OUFnRUdDQ3FHClNNNDlBd0VIQTBJQUJPalJqV25NbGlYbUMzOU80Y2l5aDQ0VzgzZ1VJMGp6ZGdNeFV6c1pwY253OU9mSGVWM3YKQUNTN0tod1d2eVZoeklnNEJmeHZPTDhpL1FFN2o2ZTgzb0dqUlRCRE1BNEdBMVVkRHdFQi93UUVBd0lDQkRBZApCZ05WSFE0RUZnUVVyMXQ0ODIwbFVsNHFzcHUydHFHMFgxeWwvY2d3RWdZRFZSMFRBUUgvQkFnd0JnRUIvd0lCCkFEQUtCZ2dxaGtqT1BRUURBZ05JQURCRkFpRUFsaUZJTHNPUlhlUzl4L3pkYVJodU5DalJzelVDMnplOWZZbksKSkRVcFhJOENJR01oTVFLSndzMWxUaU5KTkYwM0JoZk9oZUw2NGlPdTRSaTl5dmk2RHVMZgotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
  tls.key: >-
    LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ2hlMFpTcS9RVU9ndW94VnQKK2dqVTY4bEZ0WUg2U0hiRWhaZHhNM3RqbHkraFJBTkNBQVRvMFkxcHpKWWw1Z3QvVHVISXNvZU9Gdk40RkNOSQo4M1lETVZNN0dhWEo4UFRueDNsZDd3QWt1eW9jRnI4bFljeUlPQVg4YnppL0l2MEJPNCtudk42QgotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
kind: Secret
metadata:
  name: fairlead-ca
  namespace: fairlead-system
type: kubernetes.io/tls
---
apiVersion: v1
kind: Namespace
metadata:
  name: stored
---
apiVersion: fairlead.dev/v1alpha1
kind: Bundle
metadata:
  finalizers:
  - fairlead.dev/removal
  name: app
  namespace: stored
spec:
  components:
  - helm:
      values:
        cluster: ${{ cluster.name }}
    name: shop
  - amend:
    - set:
        data:
          key: ours
      target:
        apiVersion: v1
        kind: ConfigMap
        name: theirs
        namespace: default
    name: rest
    resources:
    - apiVersion: batch/v1
      kind: Job
      metadata:
        name: once
      spec:
        backoffLimit: 0
        template:
          spec:
            containers:
            - image: app
              name: main
            restartPolicy: Never
  defaultNamespace: stored
  rollout:
    stages:
    - name: all
  source:
    digest: sha256:8df7fe18e69ffef13cb06900a8b78ffae9581de7f977953395831197648ed947
  targets:
  - clusterSelector:
      matchExpressions:
      - key: env
        operator: Exists
status:
  clusters:
    ready: 1
    targeted: 1
  conditions:
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: Ready on 1 cluster
    observedGeneration: 2
    reason: Ready
    status: "True"
    type: Ready
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: Ready on 1 cluster
    observedGeneration: 2
    reason: RolledOut
    status: "True"
    type: RolledOut
  - lastTransitionTime: "2027-01-04T12:03:45Z"
    message: revision 2
    observedGeneration: 2
    reason: Rendered
    status: "True"
    type: Rendered
  observedGeneration: 2
  ready: 1/1
  revision: 2
  stage: all
  stages:
  - clusters: 1
    name: all
    ready: 1
    updated: 1
---
apiVersion: fairlead.dev/v1alpha1
kind: Cluster
metadata:
  labels:
    env: prod
  name: edge
  namespace: stored
spec:
  id: 1f054349e7c46be4
  publicKey: >-
    MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEYaIpjZFoIA4Tth0zH1isOHabkmkhVGYP3nK5dweDYIPyed5Oi5ATpj2cI/KgbGI+dWvcav4XiFucfkz5NQ0gpQ==
status:
  agentVersion: "0.1.0"
  bundles:
    ready: 0
    targeted: 0
  conditions:
  - lastTransitionTime: "2027-01-04T12:03:46Z"
    message: the agent is connected
    observedGeneration: 1
    reason: Connected
    status: "True"
    type: Online
  - lastTransitionTime: "2027-01-04T12:03:46Z"
    message: every Bundle is Ready
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: Ready
  connection:
    agent: 3aec1fc8f1617cb9
    replica: fairlead-hub-29cd28a139123e72
    since: "2027-01-04T12:03:46Z"
    stream: 24e1361a33d15e0b
  kubernetesVersion: v1.34.3
  observedGeneration: 1
  platform: sha256:e002a8a6a488db0c4d0a79c08cba6277a6bf5dbe6e862a3cb7edc1be44398c6f
  ready: 0/0
---
apiVersion: fairlead.dev/v1alpha1
kind: ClusterGroup
metadata:
  name: prod
  namespace: stored
spec:
  selector:
    matchLabels:
      env: prod
status:
  clusters:
    ready: 1
    targeted: 1
  conditions:
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: 1 cluster Ready
    observedGeneration: 1
    reason: Ready
    status: "True"
    type: Ready
  observedGeneration: 1
  ready: 1/1
---
apiVersion: fairlead.dev/v1alpha1
kind: GitRepo
metadata:
  name: site
  namespace: stored
spec:
  paths:
  - apps/*
  paused: true
  ref:
    semver: ^1
  repo: https://127.0.0.1:1/site
status:
  bundles:
    ready: 0
    targeted: 0
  conditions:
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: it is paused
    observedGeneration: 1
    reason: Paused
    status: "False"
    type: Ready
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: it is paused
    observedGeneration: 1
    reason: Paused
    status: "False"
    type: Synced
  observedGeneration: 1
  ready: 0/0
---
apiVersion: fairlead.dev/v1alpha1
kind: ImageScan
metadata:
  name: web
  namespace: stored
spec:
  image: 127.0.0.1:1/web
  policy:
    semver:
      range: ^1
status:
  conditions:
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: "error sending request: client error (Connect): tcp connect error: Connection refused (os error 111)"
    observedGeneration: 1
    reason: ScanFailed
    status: "False"
    type: Ready
  observedGeneration: 1
---
apiVersion: fairlead.dev/v1alpha1
kind: Work
metadata:
  labels:
    fairlead.dev/bundle: app
    fairlead.dev/cluster: edge
  name: app-edge-f658c94a
  namespace: stored
spec:
  bundle: app
  cluster: edge
  content: sha256:0a44e754ea037d397e83bc0ba9ca7ec9823e7f09fb567c37fadad6522c6dc7f6
  inputs: sha256:7ed021891980f8b735793f03fa8a40ed73200d497461fcea3ff20c90ea0d873f
  orderedAt: "2027-01-04T12:03:48.290000Z"
  previous: sha256:c4f18d7e027bbb96fc19cfb66ea4d430ff8ade9ff3d2dae457099ac287984a7f
  revision: 2
status:
  components:
  - name: shop
    state: Ready
  - name: rest
    state: Ready
  conditions:
  - lastTransitionTime: "2027-01-04T12:03:48Z"
    message: 3 objects in place
    observedGeneration: 2
    reason: Ready
    status: "True"
    type: Ready
  message: 3 objects in place
  objects:
    applied: 3
    available: 3
    total: 3
    untracked: 2
  observedGeneration: 2
  reason: Ready
  revision: 2
  state: Ready
---
apiVersion: v1
data:
  data: >-
    KLUv/WClAQUCABIEDBDANQfvXCZq/r+kTCJy+X+WwUSPKchKVBytGt36+RBHXX7OsIRQEgxQdP8lJvn7YQMAtyEkAOCBaqCKhBU=
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/base: sha256:96ffc29c3c26f0f5fbc215673c3c37b7a9451ed106ae6d3091a54009292df7bf
    fairlead.dev/format: "1"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-09965a7b1823c5cbd100bb73ce917215d3823e93
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  data: KLUv/WBpApUAADBzZWNvbmQCALnYiqpIaykBBA==
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/base: sha256:c4f18d7e027bbb96fc19cfb66ea4d430ff8ade9ff3d2dae457099ac287984a7f
    fairlead.dev/format: "1"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-0a44e754ea037d397e83bc0ba9ca7ec9823e7f09
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  data: >-
    KLUv/SDIjQQA0okfHHAleiS2jq4sG9Jakg7O4cKZk9ivsNi4BtBFEQKn1pX+c2kAavrS+lBL6T64PyVby40rp/dwfyP97k7sQgBbDxrLyGPKIeqgBkUwmyJM5rK7fpsEzPKDbEo/WGx6ah0QOjD9u0Xnj1JRMGquG/WyEwNRRtMbWygRjL6dhAvRBQAzBJfgzDl1yniSF5lNKA==
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/format: "1"
    fairlead.dev/reused: "2027-01-04T12:03:45.071416033Z"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-4f8369c40e34b45769188ac780b96fb7efccd5aa
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  data: KLUv/SDJnQAAODZzZWNvbmQDAExjF4P0vDxNEA==
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/base: sha256:4f8369c40e34b45769188ac780b96fb7efccd5aa80ee1005bbc7d8ff448a5525
    fairlead.dev/format: "1"
    fairlead.dev/reused: "2027-01-04T12:03:48.279802445Z"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-8df7fe18e69ffef13cb06900a8b78ffae9581de7
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  data: >-
    KLUv/WClAdULAPbWRCIwS1UHAFpDcsC1emKaAtItklNV1Ziaq9y3e6uGVUgYGCglPQA7ADgALDGMg9lgdhOnNccLcwqCGczSlmEOhLIkCEMK2EAaQilgHLKUhGAf+vWmnHgOtylJ+mm9cUSvjvVeOKX7FAIA0xTw9clNJahRlqBdQIifq0fygRs/NazTjhxlBGW7usNTNv1GlOEqNCStY+eqPiFIkmUQxDnGWRoLk+PbjrL1QhHkvjLW+8GH4JxUtGXcotxeZ5vh1Zk8+LoTn+Lqx2Lgab3s61E+OpnhRaumqrW+VoC1YQqtU3e4Q8OnuU+7qk1tapUkK+h8/PQmJJ6L0qA5MbedyHAnL1jh6w/tQXKh53ZTH9/CaL/OiYUvKCAQJKKg5gFpI6jgwFHFCby4cCG+FxYItLT6D0GxDu56IOVlZC6cHuiMQvQp2IJqC6vacnj4stB/fEgEOOodmmSdBqKQoDS2xsbAvNB2yy07VjGrIERTlRXMDSHYLq5ac1eHBw==
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/format: "1"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-96ffc29c3c26f0f5fbc215673c3c37b7a9451ed1
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  data: >-
    KLUv/WBoArUMAIYXQyBQS5wDI8xQNrdwG4W0fZb0lodTRDZTaZjQt8GTm5nBEDcAOgA8AAYe7ovOs74HSyabui/JcBl5DTh5F/qVa2TlTVfh45AfbZyTv5D5IZHslp3ps1QZIZIXV9PFDwHGct4YjmkurjKGuF+IwOTClMDJCkuF0fMZ5QBMAda1XJzscAUuKkZGNGi69oV80A/Jq86QqJGdhQ4BmqjB0ajFBBFIuKu2UPdmIIiEof6se0PvGSHvPVzOC5IA5QwyXIem4b5n7clCYTwPOk/QMXoBd3jn7WhcD3nIewt1Ld+sk50FLlfONFyFfWF7wxNUOqqwDdeZJS4nJ5/Ble0scZkqI4HkzZUHy6IKhQl6Vyw1ICCCpJjTA6CAuDRCUAhYDthyj2GJyhcOsJCAO6s6QTTMC1+a/tOiITuYDHhbI0nj0AjAAhgiWnMCEM6FUSTDDNzVp88EnLaFpXalCxNGQ8C4IvRiODLEtiBTVklS1zIDnZFz2tjQxv3dmhZbPFk/A+TLZ5+YlPu6ey5br4ArDuScVUjicmU=
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/format: "1"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-c4f18d7e027bbb96fc19cfb66ea4d430ff8ade9f
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  data: >-
    KLUv/WClGa0nAKZreCMgj9uMcDSSRFfWhs9oy023Q6hniK5e+i05OB7yyagVBBAsHnUAaQBuAI/xpm+h655L1Ha1NdB1OF1yGU8gaxlCNDLUGUIPtTTRuUrYVEN5WiT1UAz7Maca6kULNWYqzJRHI6K2j/8Y1EOtthXVUAETAK/DCyqOxvvY7xtp+0oLITAkHsrXoWqoAQfBgCNgUg/VeL11Uo2Ah3qUmiGFEYsdpRWyeMLwGydEbRmmc7ey1zQ6c9dMCMPkhYtt7m9a4Yd2iKlb9FMpnudATJ3cb0r55+xB+vhOYy5z2jSVLsycvvp6dRpLipHX376TNq2McX9jxp3mTq2OZAJZtzq3LaQRzX7s2kj8Hs/AvfaNLJ5cWqX99hpd3GuziUiYhkTGRA3dumuvBZlIoraVZstrS+aYTrpw+W3enjhKSknHwgyh1WFhBk0H33RSV+Z8W3arHVxaJ07fxRy17WrmbNdXoU3UtkXrKLTfmg9TNO58WKFxM5R8fAQwGRP4OBPinepUPD+H7MVu8WTx4sl90/dJQ7OoYfMr7YJDySGD5/umjZ3ETOq/ZxsnSuI/RKXHGCLX8zfRIeMsbuu5uGGt57QdkThMhM3vb/0jc5I+pLTImFwaYdzJuGl9f4xxJD79rMUuWgGBS6jRNaIZGUmSgkqmA3GEhGEYQ3YeEoCBIIhxDEOCDINSxiCEDDGEEEJERmZohigdJyHtXEFf51ffirgoIrrVY91Sghm/UgEnmybFDDxuL+4wVuIh0adhD0TwQE5WzL5ZReg0ESC1MpegGosTkpl/yDvXHu8YkHfet9bcP29DuPyTUG74FyispSu2x9NXM1EGzDWELAycJPOk6QcGftZs+nDx2TLU3IAZfMt9M1okddeUuVoX9iJUZGXTDp47jdsMLWJl4Yy9k0PQFWEh58w7bcTxhg2qpru4mqocJuy6Upx9IXilosSrw5z/I24caOFQ7q5PlWZxDOkY4dmITdEmFMF/54mKIp4nPfoBN+6mE6Hi2E1RmmdHv0urqPlPuBZtuagAy+b1qibYSWMS3VyWB6TgKhlG3yAxHTcBkXOs0CjqQp/i1VHes7MDs2D8QMOCjjFs50nohkTKHGzKFdUHMFR4LugvVXbVFI8JJulvs/nYv6/K12981QB+aCz1ODCggiuMdNjVkLVNShQ2ABD/699Q6+6bWRkdPHTDYyuATSr8vvdMC9Iq7qpkZ3UXrOCMIx1NfR+9XwqJjY+37RrB5r9pnbCVP4iiXBZxpMpmy342IHF+6hkl+08lpAfbPNFl2OZG8uyKTOOM6RFQbMq2n5HkXy0qJ2VsiWNatX4OItRbJznPaO60O/svuHnIbxHa34Tv+BKI+QPiaYbI6B+BEdtg5Wj8w5evjAoZjaGmKXfAUo1bQlz/iGGLDuL5Fb2+ide8qLbqETWEMNKj4Mijae+xAf8qqCBQ9AgF00BXIoCdACg4zB8go4YLAnRkUC9AuVfTMPMHqyI5z5UcaMZstvigW6fW69+d2Z17Mc6vCbJRAJ77I+FMd0LzQdMGe3WzaMx+0T5jLZfAZe7yhcPYHl72sSr+kDTMrOhJvWhhwNesVFJZJPs+W1FWOk4c92ku6cA5uNYcSqREfZzYa5YywTDSY0ocfJl5Su+JHzHGeIlQTZaNiA8nGk4+CvaF1qL4ueXiavs239QrM97SoVxQAw==
immutable: true
kind: Secret
metadata:
  annotations:
    fairlead.dev/format: "1"
  labels:
    fairlead.dev/content: hub
  name: fairlead-content-e002a8a6a488db0c4d0a79c08cba6277a6bf5dbe
  namespace: stored
type: fairlead.dev/content
---
apiVersion: v1
data:
  grant.json: >-
    eyJmb3JtYXQiOjEsImhhc2giOiJzaGEyNTY6YjY4YzEzOTQxMzM5MmM4MmMxZjg0NTE2YTQ3ZTE1NmJjMmViYzcxZGY2MDdlNzA2ZTI4YTQwMzE0NjZmNjkxNCIsImV4cGlyZXMiOiIyMDM3LTAxLTAxVDEyOjAzOjQ0Ljc1NDE4NzIxWiIsInVzZXNMZWZ0IjoxLCJsYWJlbHMiOnsiZW52IjoicHJvZCJ9LCJjbHVzdGVyIjpudWxsLCJiZWd1biI6e319
kind: Secret
metadata:
  labels:
    fairlead.dev/token: "true"
  name: fairlead-token-b68c139413392c82
  namespace: stored
type: fairlead.dev/token
---
apiVersion: v1
data:
  history.json: "{\"format\":1,\"reach\":{\"targets\":[{\"clusterSelector\":{\"matchExpressions\":[{\"key\":\"env\",\"operator\":\"Exists\"}]}}],\"rollout\":{\"stages\":[{\"name\":\"all\"}]}},\"revisions\":[{\"number\":1,\"created\":\"2027-01-04T12:03:45.088Z\",\"snapshot\":\"sha256:96ffc29c3c26f0f5fbc215673c3c37b7a9451ed106ae6d3091a54009292df7bf\",\"source\":\"sha256:4f8369c40e34b45769188ac780b96fb7efccd5aa80ee1005bbc7d8ff448a5525\",\"charts\":[\"sha256:4f8369c40e34b45769188ac780b96fb7efccd5aa80ee1005bbc7d8ff448a5525\"],\"content\":null,\"outcome\":\"good\",\"stages\":{\"all\":{\"started\":\"2027-01-04T12:03:46.926913467Z\"}}},{\"number\":2,\"created\":\"2027-01-04T12:03:48.29Z\",\"snapshot\":\"sha256:09965a7b1823c5cbd100bb73ce917215d3823e93dd03b3142760214d0dfb7733\",\"source\":\"sha256:8df7fe18e69ffef13cb06900a8b78ffae9581de7f977953395831197648ed947\",\"charts\":[\"sha256:8df7fe18e69ffef13cb06900a8b78ffae9581de7f977953395831197648ed947\"],\"content\":null,\"outcome\":\"good\",\"stages\":{\"all\":{\"started\":\"2027-01-04T12:03:48.297512419Z\"}}}]}"
kind: ConfigMap
metadata:
  labels:
    fairlead.dev/bundle: app
    fairlead.dev/history: "true"
  name: fairlead-history-app
  namespace: stored

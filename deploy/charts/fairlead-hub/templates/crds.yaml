{{- /* Not in crds/, where Helm would never upgrade them. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}

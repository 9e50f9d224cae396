apiVersion: v1
kind: ServiceAccount
metadata:
  name: remuda
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.roleArn }}
  annotations:
    eks.amazonaws.com/role-arn: {{ quote . }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: remuda
  namespace: {{ .Release.Namespace | quote }}
  labels: &labels
    app.kubernetes.io/name: remuda
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: remuda
      priorityClassName: system-cluster-critical
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: *labels
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: remuda
          image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          args:
            - serve
            - --metrics-listen=:8080
            - --autoscaler-listen=:8086
            - --tls-cert=/etc/remuda/tls/tls.crt
            - --tls-key=/etc/remuda/tls/tls.key
            - --tls-client-ca=/etc/remuda/tls/ca.crt
            - --tls-wait
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: autoscaler, containerPort: 8086}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/remuda/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: remuda-tls, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: remuda
  namespace: {{ .Release.Namespace | quote }}
  labels: &labels
    app.kubernetes.io/name: remuda
spec:
  selector: *labels
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: autoscaler, port: 8086, targetPort: autoscaler}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: remuda
  namespace: {{ .Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: remuda

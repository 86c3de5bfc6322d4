apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gpu-assay.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpu-assay.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "gpu-assay.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "gpu-assay.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "gpu-assay.name" . }}
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "gpu-assay.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "gpu-assay.image" (list .Values.image .Chart) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --listen=0.0.0.0:8080
            {{- if .Values.metrics.secure }}
            - --metrics-secure
            {{- end }}
            - --leader-elect
            - --lease-name={{ include "gpu-assay.name" . }}
            - --lease-seconds={{ int .Values.leaseSeconds }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
            {{- include "gpu-assay.agentArgs" . | trim | nindent 12 }}
            {{- range .Values.trustedNamespaces }}
            - --trusted-namespace={{ . }}
            {{- end }}
            {{- range .Values.allowedTaintKeys }}
            - --allowed-taint-key={{ . }}
            {{- end }}
            {{- range $name, $network := .Values.networks }}
            - {{ printf "--network=%s=%s" $name (toJson $network) | replace "$" "$$" | quote }}
            {{- end }}
            {{- include "gpu-assay.sloArgs" . | trim | nindent 12 }}
            {{- with .Values.nodeActions }}
            - --node-actions={{ if not .enabled }}off{{ else if .taint }}taint{{ else }}label{{ end }}
            - --node-actions-max-failed={{ .maxFailed }}
            {{- if and (not .enabled) (or .removeTaints .condition) }}
            {{- fail "nodeActions.removeTaints and nodeActions.condition need nodeActions.enabled" }}
            {{- end }}
            {{- if .deviceTaints }}
            {{- if not (and .enabled $.Values.dra.enabled) }}
            {{- fail "nodeActions.deviceTaints needs nodeActions.enabled and dra.enabled" }}
            {{- end }}
            - --node-actions-device-taints
            {{- end }}
            {{- with include "gpu-assay.ownTaintKey" $ }}
            - --node-actions-taint-key={{ . }}
            {{- end }}
            {{- range .removeTaints }}
            - --node-actions-remove-taint={{ . }}
            {{- end }}
            {{- if .condition }}
            - --node-actions-condition
            {{- end }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      {{- with include "gpu-assay.prometheusFiles" . }}
          volumeMounts:
            - {name: prometheus, mountPath: /etc/gpu-assay/prometheus, readOnly: true}
      volumes:
        - name: prometheus
          projected:
            sources:
              {{- trim . | nindent 14 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        - {key: gpuassay.dev/verdict, operator: Exists, effect: NoSchedule}
        {{- with include "gpu-assay.ownTaintKey" . }}
        - {key: {{ . | quote }}, operator: Exists, effect: NoSchedule}
        {{- end }}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}

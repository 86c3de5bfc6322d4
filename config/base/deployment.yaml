# Generated from charts/gpu-assay by `make generate`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-assay
  namespace: "gpu-assay"
  labels:
    app.kubernetes.io/name: gpu-assay
    app.kubernetes.io/instance: "gpu-assay"
    app.kubernetes.io/component: operator
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-assay
      app.kubernetes.io/instance: "gpu-assay"
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/instance: gpu-assay
        app.kubernetes.io/name: gpu-assay
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: gpu-assay
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: gpu-assay
              app.kubernetes.io/instance: "gpu-assay"
              app.kubernetes.io/component: operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "localhost/gpu-assay/operator:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - --listen=0.0.0.0:8080
            - --metrics-secure
            - --leader-elect
            - --lease-name=gpu-assay
            - --lease-seconds=15
            - --log-format=json
            - --log-level=info
            - --agent-image=$(AGENT_IMAGE)
            - --agent-image-pull-policy=IfNotPresent
            - --agent-priority-class=gpu-assay-agent
            - --operator-namespace=$(POD_NAMESPACE)
            - "--allowed-alert-labels="
            - --max-rule-kib-per-namespace=512
            - "--gpu-device-class=gpu.nvidia.com"
            - "--gpu-device-class=mig.nvidia.com"
            - "--gpu-device-class=gpu.amd.com"
            - "--gpu-resource-prefix=nvidia.com/gpu"
            - "--gpu-resource-prefix=nvidia.com/mig-"
            - "--gpu-resource-prefix=amd.com/gpu"
            - "--gpu-resource-prefix=amd.com/spx_"
            - "--gpu-resource-prefix=amd.com/dpx_"
            - "--gpu-resource-prefix=amd.com/tpx_"
            - "--gpu-resource-prefix=amd.com/qpx_"
            - "--gpu-resource-prefix=amd.com/cpx_"
            - --dcgm-label=namespace=gpu-operator
            - --node-actions=off
            - --node-actions-max-failed=10%
          env:
            - name: AGENT_IMAGE
              value: localhost/gpu-assay/bench-agent:0.2.0
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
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
            limits:
              cpu: 2
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      tolerations:
        - {key: gpuassay.dev/verdict, operator: Exists, effect: NoSchedule}

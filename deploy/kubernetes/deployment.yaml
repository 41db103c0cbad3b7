apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-ecos
spec:
  # More than one needs state that all can reach, such as S3.
  replicas: 1
  # A new pod stands by, unready, while the old one holds the partitions: a rolling update would never end.
  strategy: {type: Recreate}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # The Service would otherwise fill the environment with STREAM_ECOS_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # numba ignores a read-only cache, so the image's compiled kernels move to a volume.
        - name: kernels
          image: stream-ecos
          command: [cp, -R, /var/cache/stream-ecos/., /kernels]
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: "1", memory: 64Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: daemon
          image: stream-ecos
          args: [run, --config, /etc/stream-ecos/stream-ecos.toml]
          envFrom:
            - secretRef: {name: stream-ecos, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 10Gi}
            limits: {cpu: "2", memory: 3Gi}
          securityContext: *confined
          volumeMounts:
            - {name: settings, mountPath: /etc/stream-ecos, readOnly: true}
            - {name: state, mountPath: /var/lib/stream-ecos}
            - {name: kernels, mountPath: /var/cache/stream-ecos}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: stream-ecos}}
        - {name: state, persistentVolumeClaim: {claimName: stream-ecos-state}}
        - {name: kernels, emptyDir: {}}
        - {name: scratch, emptyDir: {}}

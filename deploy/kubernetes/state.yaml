apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: stream-ecos-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}

apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: stream-ecos-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    # Three times labels.max_gigabytes, and room for the models.
    requests: {storage: 30Gi}

apiVersion: v1
kind: Service
metadata:
  name: stream-ecos
spec:
  ports:
    - {name: http, port: 9464, targetPort: http}

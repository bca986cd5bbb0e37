# Pod N serves part N at tcp://mqgnn-graph-N.mqgnn-graph:5601, so `replicas` is the number of parts.
# It needs the dataset in the claim mqgnn-dataset, and:
#   kubectl create secret generic mqgnn-server --from-file=server.key --from-file=users.pub
apiVersion: v1
kind: Service
metadata:
  name: mqgnn-graph
spec:
  clusterIP: None
  # Trainers wait for a server by themselves, and must still find one that is draining.
  publishNotReadyAddresses: true
  selector: {app: mqgnn-graph}
  ports:
    - {name: graph, port: 5601}
    - {name: http, port: 9601}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mqgnn-graph
spec:
  serviceName: mqgnn-graph
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: mqgnn-graph}
  template:
    metadata:
      labels: {app: mqgnn-graph}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: mqgnn
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - /dataset
            - --parts=$(PART)
            - --listen=tcp://*:5601
            - --key=/keys/server.key
            - --allow=/keys/users.pub
            - --http=*:9601
            - --log-format=json
          env:
            - name: PART
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          ports:
            - {name: graph, containerPort: 5601}
            - {name: http, containerPort: 9601}
          # It reads all of its part before it is healthy.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 1800
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # The limit covers the cached pages of the part too.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: dataset, mountPath: /dataset, readOnly: true}
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: dataset
          persistentVolumeClaim: {claimName: mqgnn-dataset, readOnly: true}
        - name: keys
          secret: {secretName: mqgnn-server, defaultMode: 0440}

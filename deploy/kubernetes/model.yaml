# Answers at https://mqgnn-model:8080, with the model that train.yaml wrote and the servers of servers.yaml.
# It needs the claim and the secret of train.yaml, and:
#   openssl rand -hex 32 | kubectl create secret generic mqgnn-token --from-file=token=/dev/stdin
#   kubectl create secret tls mqgnn-tls --cert=tls.crt --key=tls.key
apiVersion: v1
kind: Service
metadata:
  name: mqgnn-model
spec:
  selector: {app: mqgnn-model}
  ports:
    - {name: https, port: 8080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mqgnn-model
spec:
  replicas: 2
  selector:
    matchLabels: {app: mqgnn-model}
  template:
    metadata:
      labels: {app: mqgnn-model}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: model
          image: mqgnn
          imagePullPolicy: IfNotPresent
          args:
            - serve-model
            - /runs/example
            - tcp://mqgnn-graph-0.mqgnn-graph:5601,tcp://mqgnn-graph-1.mqgnn-graph:5601
            - --listen=*:8080
            - --token-file=/token/token
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --key=/keys/user.key
            - --server-key=/keys/server.pub
            - --log-format=json
          ports:
            - {name: https, containerPort: 8080}
          # It has no liveness probe: /healthz also fails while the graph servers are away, and a
          # restart would not bring them back.
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
          lifecycle:
            preStop:  # Until the Service has stopped sending it connections.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /runs, readOnly: true}
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: token, mountPath: /token, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: mqgnn-runs, readOnly: true}
        - name: keys
          secret: {secretName: mqgnn-user, defaultMode: 0440}
        - name: token
          secret: {secretName: mqgnn-token, defaultMode: 0440}
        - name: tls
          secret: {secretName: mqgnn-tls, defaultMode: 0440}
        - name: scratch
          emptyDir: {}

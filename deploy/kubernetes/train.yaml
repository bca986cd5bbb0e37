# Two ranks that train on the servers of servers.yaml. It needs Kubeflow's MPI Operator, the claim
# mqgnn-runs, and:
#   kubectl create secret generic mqgnn-user --from-file=user.key --from-file=server.pub
# For GPUs, add nvidia.com/gpu to the workers' limits, one for each slot.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mqgnn-train
spec:
  slotsPerWorker: 1
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 3  # Each attempt resumes from the last checkpoint.
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          securityContext: {runAsUser: 0}  # The operator puts its ssh keys in /root/.ssh.
          containers:
            - name: launcher
              image: mqgnn
              imagePullPolicy: IfNotPresent
              workingDir: /
              env:
                - {name: PRTE_MCA_prte_keep_fqdn_hostnames, value: "1"}
                - name: PRTE_MCA_plm_ssh_args
                  value: -o ConnectionAttempts=10 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null
              command: [mpirun, --allow-run-as-root, --hostfile, /etc/mpi/hostfile, --bind-to, none]
              args:
                - /opt/mqgnn/bin/mqgnn
                - train
                - tcp://mqgnn-graph-0.mqgnn-graph:5601,tcp://mqgnn-graph-1.mqgnn-graph:5601
                - --key=/keys/user.key
                - --server-key=/keys/server.pub
                - --output=/runs/example
                - --resume
                - --timeout=300  # Time for a server's pod to move to another node.
    Worker:
      replicas: 2
      template:
        spec:
          securityContext: {runAsUser: 0}
          containers:
            - name: worker
              image: mqgnn
              imagePullPolicy: IfNotPresent
              command: [/usr/sbin/sshd, -De, -o, StrictModes=no, -h, /root/.ssh/id_rsa]
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                limits: {cpu: "8", memory: 16Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
                - {name: keys, mountPath: /keys, readOnly: true}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: mqgnn-runs}
            - name: keys
              secret: {secretName: mqgnn-user, defaultMode: 0400}
            - name: shared-memory
              emptyDir: {medium: Memory}

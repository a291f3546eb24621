package spec

// ArgoVolumes are the volumes that Argo adds to a pod, which a template may mount without declaring them.
var ArgoVolumes = []string{
	"var-run-argo", "tmp-dir-argo", "input-artifacts", "argo-staging", "argo-env-config", "argoexec-bin", TokenVolume,
}

// TokenVolume holds the executor's token. It exists only if executor.serviceAccountName is set.
const TokenVolume = "exec-sa-token"

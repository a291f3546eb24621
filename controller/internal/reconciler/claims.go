package reconciler

import (
	"context"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"oarlock.dev/oarlock/controller/internal/pod"
)

// A workflow's claims are deleted as it ends, and lose the finalizer that would keep them until its pods are deleted too. But a daemon, a
// stopped step or an injected sidecar may still be using one. That claim keeps its finalizer, and loses it when the last such pod has ended.

// claimInUse reports whether one of the workflow's pods that may still run mounts a claim.
// One with no host does not count, since the scheduler places no pod whose claim is being deleted.
func (p *pass) claimInUse(claim string) bool {
	for name, candidate := range p.pods {
		if !p.gone[name] && candidate.Spec.NodeName != "" && slices.Contains(claimsOf(candidate), claim) && pod.Live(candidate) {
			return true
		}
	}
	return false
}

// unprotectClaims must come before the effects, so that a crash leaves it to the next owner. If it fails, a claim goes with its pods.
func (p *pass) unprotectClaims(ctx context.Context, effects []*effect) {
	if p.cfg.Switches.KeepClaimProtection {
		return
	}
	var claims []string
	for _, e := range effects {
		if e.change.Release && held(e.pod) && pod.MayHaveOutlivedNode(e.pod) {
			claims = append(claims, claimsOf(e.pod)...)
		}
	}
	slices.Sort(claims)
	for _, claim := range slices.DeleteFunc(slices.Compact(claims), p.claimInUse) {
		if err := p.API.UnprotectPVC(ctx, p.key, claim); err != nil {
			p.log(ctx, slog.LevelWarn, "A deleted claim stays until its pods are deleted", "claim", claim, "error", err)
		}
	}
}

func claimsOf(p *corev1.Pod) (names []string) {
	for _, v := range p.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

package contract

import (
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"oarlock.dev/oarlock/shard"
	"oarlock.dev/oarlock/test/internal/client"
)

func TestAShardSelectorPicksByUID(t *testing.T) {
	const upperHalf = "shardRange(object.metadata.uid, '0x8000000000000000', '0x10000000000000000')"
	for server, config := range map[string]*rest.Config{"model": modelAPI, "real": realAPI} {
		t.Run(server, func(t *testing.T) {
			whole, ctx := workflows(config), t.Context()
			partial := metadata.NewForConfigOrDie(config).Resource(client.Resource("workflows")).Namespace(namespace)
			options := metav1.ListOptions{LabelSelector: "of=shards", ShardSelector: upperHalf}
			builtIn := must(pods(config).list(ctx, options)).(*corev1.PodList)
			if builtIn.ShardInfo == nil || builtIn.ShardInfo.Selector != upperHalf {
				t.Errorf("a list of pods names the selector %v", builtIn.ShardInfo)
			}
			from := must(whole.list(ctx, options)).GetResourceVersion()
			var upper []string
			for i := 0; len(upper) < 3 || i-len(upper) < 3; i++ {
				meta := metav1.ObjectMeta{Name: fmt.Sprint("sharded-", i), Labels: map[string]string{"of": "shards"}}
				if wf := must(whole.create(ctx, whole.fresh(meta), metav1.CreateOptions{})); shard.Of(string(wf.GetUID()), 2) == 1 {
					upper = append(upper, wf.GetName())
				}
			}
			list, listed, want := must(partial.List(ctx, options)), map[string]bool{}, map[string]bool{}
			for _, wf := range list.Items {
				listed[wf.Name] = true
			}
			options.ResourceVersion = from
			watcher := must(whole.watch(ctx, options))
			defer watcher.Stop()
			for _, name := range upper {
				want[name] = true
				if got := next(t, watcher.ResultChan()).Object.(metav1.Object).GetName(); got != name {
					t.Errorf("the watch brought %s, and not %s", got, name)
				}
			}
			if !maps.Equal(listed, want) || list.ShardInfo != nil {
				t.Errorf("the list of workflows has %v and %v, and not %v alone", listed, list.ShardInfo, upper)
			}
		})
	}
}

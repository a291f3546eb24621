package load

import (
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"oarlock.dev/oarlock/controller/api"
)

func TestACopyIsWhatItsNameAndUIDWouldHaveGiven(t *testing.T) {
	workflow := func(name, uid, more string) string {
		stamp := "lease/3/" + uid
		return fmt.Sprintf(`{"apiVersion":"argoproj.io/v1alpha1","kind":"Workflow","metadata":{"annotations":{%q:"2/1/0/%x",%q:%q},"name":%q,%s"uid":%q},`+
			`"status":{"nodes":{%[5]q:{"children":[%[8]q],"name":%[5]q},%[8]q:{"name":"%[5]s[0]"}}}}`,
			api.AnnotationCheckpoint, crc32.ChecksumIEEE([]byte(name+"/"+stamp)), api.AnnotationFence, stamp, name, more, uid, api.NodeID(name, name+"[0]"))
	}
	original, err := NewOriginal([]byte(workflow("original-1", "old-uid", `"resourceVersion":"7",`)))
	if err != nil {
		t.Fatal(err)
	}
	if got, want := strings.TrimSpace(string(original.Copy("bench-20", "new-uid"))), workflow("bench-20", "new-uid", ""); got != want {
		t.Errorf("got\n%s\nand not\n%s", got, want)
	}
}

package diagnostics

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"

	"oarlock.dev/oarlock/controller/internal/stages"
	"oarlock.dev/oarlock/internal/kubeclient"
)

// A tenant decides how many Events its namespace has, and how large they are.
const (
	// telling leaves out the Events that every pod has.
	telling = "involvedObject.kind=Pod,reason!=Scheduled,reason!=Pulled,reason!=Created,reason!=Started,reason!=Killing," +
		"reason!=MissingClusterDNS,reason!=DNSConfigForming,reason!=" + stages.NoPullSecret
	// pageLength and maxPageSize bound one reply, in Events and in bytes.
	pageLength  = 1000
	maxPageSize = 8 << 20
	// maxListSize is the bytes that are kept of one namespace's Events. Each counts for its text and eventSize.
	maxListSize  = 4 << 20
	eventSize    = 150
	maxText      = 1000
	eventsPerPod = 8
)

// An event has those parts of an Event that explain a wait.
type event struct {
	pod             types.UID
	warning         bool
	reason, message string
	first, last     int64
}

// podEvents has the latest Events of each pod.
type podEvents map[types.UID][]event

func (p podEvents) of(pod types.UID) (events []corev1.Event) {
	for _, e := range p[pod] {
		whole := corev1.Event{Type: corev1.EventTypeNormal, Reason: e.reason, Message: e.message, FirstTimestamp: metav1.Unix(e.first, 0)}
		if e.warning {
			whole.Type = corev1.EventTypeWarning
		}
		events = append(events, whole)
	}
	return events
}

// listEvents returns what it has read even if it fails.
func listEvents(ctx context.Context, client *kubeclient.Client, namespace string) (podEvents, error) {
	var kept []event
	page, err := readPage(ctx, client, namespace, "")
	for ; err == nil; page, err = readPage(ctx, client, namespace, page.Continue) {
		for i := range page.Items {
			e := &page.Items[i]
			kept = append(kept, event{
				pod: types.UID(clip(string(e.InvolvedObject.UID))), warning: e.Type == corev1.EventTypeWarning, reason: clip(e.Reason),
				message: clip(e.Message), first: stages.FirstSeen(e).Unix(), last: stages.LastSeen(e).Unix(),
			})
		}
		if kept = latest(kept); page.Continue == "" {
			break
		}
	}
	byPod := podEvents{}
	sortLatestFirst(kept)
	for _, e := range kept {
		if len(byPod[e.pod]) < eventsPerPod {
			byPod[e.pod] = append(byPod[e.pod], e)
		}
	}
	return byPod, err
}

// clip keeps both ends of a long text, as a cause does.
func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return text[:maxText/2] + text[len(text)-maxText/2:]
}

func (e event) size() int { return eventSize + len(e.pod) + len(e.reason) + len(e.message) }

// latest gives up the oldest Events if not all fit in maxListSize.
func latest(events []event) []event {
	size := 0
	for _, e := range events {
		size += e.size()
	}
	if size > maxListSize {
		sortLatestFirst(events)
	}
	for ; size > maxListSize; events = events[:len(events)-1] {
		size -= events[len(events)-1].size()
	}
	return events
}

func sortLatestFirst(events []event) {
	slices.SortFunc(events, func(a, b event) int { return cmp.Compare(b.last, a.last) })
}

// pageDecoder has no types of its own, and so decodes into the one that it is given.
var pageDecoder = protobuf.NewSerializer(runtime.NewScheme(), runtime.NewScheme())

// readPage fails for a reply that is larger than maxPageSize.
func readPage(ctx context.Context, client *kubeclient.Client, namespace, from string) (*corev1.EventList, error) {
	body, err := client.Core.Get().Namespace(namespace).Resource("events").SetHeader("Accept", runtime.ContentTypeProtobuf).
		Param("fieldSelector", telling).Param("limit", strconv.Itoa(pageLength)).Param("continue", from).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	reply, err := io.ReadAll(io.LimitReader(body, maxPageSize))
	if err != nil {
		return nil, err
	}
	page := &corev1.EventList{}
	_, _, err = pageDecoder.Decode(reply, nil, page)
	return page, err
}

package driver

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/lifecycle"
)

// mock serves one request at a time, so that a handler needs no lock.
func mock(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

func gzipped(t *testing.T, w http.ResponseWriter, text string) {
	w.Header().Set("Content-Encoding", "gzip")
	packer := gzip.NewWriter(w)
	if _, err := io.WriteString(packer, text); errors.Join(err, packer.Close()) != nil {
		t.Error("the reply was not sent")
	}
}

func TestEachUploadToS3HasADigestAndOutlastsTimeouts(t *testing.T) {
	timeouts, bodies := 0, 0
	server := mock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch sum := md5.Sum(body); {
		case r.URL.Query().Has("uploads"):
			fmt.Fprint(w, "<R><UploadId>id</UploadId></R>")
		case r.Method == http.MethodPost:
			fmt.Fprint(w, "<R><Bucket>bucket</Bucket></R>")
		case r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]):
			http.Error(w, "<Error><Code>InvalidRequest</Code></Error>", http.StatusBadRequest)
		case timeouts < requestTries:
			timeouts++
			http.Error(w, "<Error><Code>RequestTimeout</Code></Error>", http.StatusBadRequest)
		default:
			bodies++
		}
	})
	e := newEnv(t)
	e.s3PartSize = 4
	store := open(t, e, bucketWithoutKeys, server.Listener.Addr(), "")
	for _, content := range []string{"one", "", "three parts"} {
		check(t, e.Retry(t.Context(), func() error { return put(t, store, "k", []byte(content)) }))
	}
	if server.Close(); bodies != 5 {
		t.Errorf("the store took %d bodies, want 5", bodies)
	}
}

func TestAnHTTPInputIsDecoded(t *testing.T) {
	server := mock(t, func(w http.ResponseWriter, _ *http.Request) { gzipped(t, w, "words") })
	if got, err := get(t, open(t, newEnv(t), "http: {url: '%s/f'}", server.URL), "/f"); string(got) != "words" {
		t.Errorf("got %q, %v", got, err)
	}
}

func mockGCS(t *testing.T, handler http.HandlerFunc) (Store, *httptest.Server) {
	server := mock(t, handler)
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL)
	return open(t, newEnv(t), "gcs: {bucket: b}"), server
}

// checkDigits is the usual sample for a checksum, and checkCRC32C its published one.
const checkDigits, checkCRC32C = "123456789", "4waSgw=="

func TestADownloadFromGCSIsChecked(t *testing.T) {
	store, _ := mockGCS(t, func(w http.ResponseWriter, r *http.Request) {
		name, encoding := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:], ""
		if name == "encoded" {
			encoding = "gzip"
		}
		switch {
		case r.FormValue("alt") != "media":
			fmt.Fprintf(w, `{"name": %q, "size": "9", "generation": "7", "crc32c": %q, "contentEncoding": %q}`, name, checkCRC32C, encoding)
		case r.FormValue("generation") != "7" || name == "replaced":
			w.WriteHeader(http.StatusNotFound)
		case name == "encoded":
			gzipped(t, w, checkDigits)
		case name == "damaged":
			fmt.Fprint(w, "123456780")
		default:
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(checkDigits))
		}
	})
	for key, want := range map[string]error{"sound": nil, "encoded": nil, "damaged": errCorrupt, "replaced": errChanged} {
		if got, err := get(t, store, key); !errors.Is(err, want) || want == nil && string(got) != checkDigits {
			t.Errorf("%s gives %q, %v", key, got, err)
		}
	}
}

func TestAnUploadToGCSHasAChecksumAndResumes(t *testing.T) {
	var small []byte
	var ranges []string
	store, server := mockGCS(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent := r.Header.Get("Content-Range")
		switch r.URL.Query().Get("uploadType") {
		case "multipart":
			small = body
		case "resumable":
			w.Header().Set("Location", "http://"+r.Host+"/session")
		default:
			if ranges = append(ranges, strings.FieldsFunc(sent, func(r rune) bool { return r == ' ' || r == '-' })[1]); len(ranges) == 2 {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else if strings.HasSuffix(sent, "/*") {
				w.Header().Set("X-Http-Status-Code-Override", "308")
			}
		}
		fmt.Fprint(w, "{}")
	})
	check(t, put(t, store, "small", []byte(checkDigits)), put(t, store, "large", make([]byte, gcsChunk+1)))
	server.Close()
	if !bytes.Contains(small, []byte(`"crc32c":"`+checkCRC32C+`"`)) {
		t.Errorf("the upload has no checksum: %s", small)
	}
	if got, want := strings.Join(ranges, " "), fmt.Sprint(0, gcsChunk, gcsChunk); got != want {
		t.Errorf("the chunks start at %s, want %s", got, want)
	}
}

func TestLifecycleRulesNeverOutgrowABucket(t *testing.T) {
	rules := []lifecycle.Rule{{ID: "the owner's", Prefix: "logs/"}}
	for i := range maxRules + 5 {
		key := strconv.Itoa(i)
		for range 2 {
			rules = withRule(rules, lifecycle.Rule{ID: ruleID(key), Prefix: key})
		}
	}
	if len(rules) != maxRules || rules[0].Prefix != "logs/" || rules[1].Prefix != "6" {
		t.Errorf("there are %d rules, which start with %+v", len(rules), rules[:2])
	}
}

func TestArgosVariablesShapeRetriesAndUploads(t *testing.T) {
	pauses := func() (all []time.Duration, e *Env) {
		e, err := NewEnv()
		check(t, err)
		for try := 1; try < e.Tries; try++ {
			all = append(all, e.pause(try, 1))
		}
		return all, e
	}
	if got, _ := pauses(); fmt.Sprint(got) != "[625ms 1.25s 2.5s 5s 10s]" {
		t.Errorf("by default the longest pauses are %s", got)
	}
	for name, value := range map[string]string{"STEPS": "4", "DURATION": "4s", "FACTOR": "3", "JITTER": "0"} {
		t.Setenv("EXECUTOR_RETRY_BACKOFF_"+name, value)
	}
	t.Setenv("ARTIFACT_S3_UPLOAD_THREADS", "7")
	t.Setenv("ARTIFACT_S3_UPLOAD_PART_SIZE_MIB", "4") // S3 refuses parts so small.
	if got, e := pauses(); fmt.Sprint(got) != "[4s 12s 30s]" || e.s3PartsAtATime != 7 || e.s3PartSize != 0 {
		t.Errorf("the pauses are %s, and the settings %+v", got, e)
	}
}

func TestAnErrorQuotesNoSecretOfAURL(t *testing.T) {
	address := mock(t, http.NotFound).Listener.Addr()
	e := newEnv(t)
	store := open(t, e, "http: {url: 'http://sesame@%s/f?sig=sesame'}", address)
	err := e.Retry(t.Context(), func() error { return put(t, store, "/f", nil) })
	if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("http://...@%s/f?... 404", address)) {
		t.Errorf("got %v", err)
	}
}

package driver

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2/google"
)

// cloud is a server on loopback that plays every source of credentials, and fails at first.
type cloud struct {
	*httptest.Server
	// failures is how many more logins get status.
	failures atomic.Int32
	status   int
}

// newCloud takes every cloud identity from the test, and points the metadata services and STS at the server.
func newCloud(t *testing.T, failures int32, status int) *cloud {
	c := &cloud{status: status}
	c.failures.Store(failures)
	c.Server = httptest.NewServer(c)
	t.Cleanup(c.Close)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "GOOGLE_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"HOME": t.TempDir(), "AWS_ENDPOINT_URL_STS": c.URL,
		"AWS_EC2_METADATA_SERVICE_ENDPOINT": c.URL, "GCE_METADATA_HOST": c.Listener.Addr().String(),
	} {
		t.Setenv(name, value)
	}
	return c
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	switch action := r.FormValue("Action"); {
	case r.URL.Path == "/latest/api/token":
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		fmt.Fprint(w, "token")
	case strings.HasSuffix(r.URL.Path, "/project-id"):
		fmt.Fprint(w, "project")
	case c.failures.Add(-1) >= 0:
		w.WriteHeader(c.status)
		if action != "" {
			fmt.Fprint(w, "<ErrorResponse><Error><Code>Refused</Code><Message>wrong trust policy</Message></Error></ErrorResponse>")
		}
	case action != "":
		fmt.Fprintf(w, "<%sResponse><%[1]sResult><Credentials><AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"+
			"<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, expiry)
	case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
		fmt.Fprint(w, "name")
	default:
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t", "Expiration": %q, "access_token": "t", "expires_in": 3600}`, expiry)
	}
}

// guardedBucket takes uploads from the role, and from anybody to the key "public". It counts the anonymous ones.
func guardedBucket(t *testing.T) (address string, anonymous *atomic.Int32) {
	anonymous = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Header.Get("Authorization") == "" {
			anonymous.Add(1)
		}
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=role/") && r.URL.Path != "/bucket/public" {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), anonymous
}

func ambientEnv(t *testing.T) *Env {
	e := newEnv(t)
	e.Ambient, e.Tries = true, 3
	return e
}

const bucketWithoutKeys = "s3: {endpoint: '%s', insecure: true, region: us-east-1, bucket: bucket, %s}"

func TestAFailedLoginToAWSIsTriedAgainOrReported(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(token, []byte("token"), 0o600))
	const role = "arn:aws:iam::123456789012:role/r"
	for name, source := range map[string]struct {
		fields    string
		variables map[string]string
	}{
		"web identity": {"", map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": role}},
		"pod identity": {"", map[string]string{"AWS_CONTAINER_CREDENTIALS_FULL_URI": "CLOUD/agent",
			"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": token}},
		"instance": {"useSDKCreds: true", nil},
		"roleARN":  {"roleARN: '" + role + "'", map[string]string{"AWS_ACCESS_KEY_ID": "own", "AWS_SECRET_ACCESS_KEY": "s"}},
	} {
		for status, passes := range map[int]bool{http.StatusServiceUnavailable: true, http.StatusTooManyRequests: true, http.StatusForbidden: false} {
			t.Run(fmt.Sprint(name, " ", status), func(t *testing.T) {
				c, e := newCloud(t, 2, status), ambientEnv(t)
				for name, value := range source.variables {
					t.Setenv(name, strings.Replace(value, "CLOUD", c.URL, 1))
				}
				address, anonymous := guardedBucket(t)
				store := open(t, e, bucketWithoutKeys, address, source.fields)
				err := e.Retry(t.Context(), func() error { return put(t, store, "k", []byte("x")) })
				if passes && err != nil || !passes && (err == nil || !strings.HasPrefix(err.Error(), "logging in to AWS: ")) || anonymous.Load() > 0 {
					t.Errorf("got %v, after %d anonymous requests", err, anonymous.Load())
				}
			})
		}
	}
}

func TestWithNoIdentityARequestIsAnonymousAndSaysSo(t *testing.T) {
	newCloud(t, 100, http.StatusNotFound)
	address, _ := guardedBucket(t)
	store := open(t, ambientEnv(t), bucketWithoutKeys, address, "")
	check(t, put(t, store, "public", nil))
	if err := put(t, store, "private", nil); err == nil || isTransient(err) || !strings.Contains(err.Error(), "the request was anonymous: logging in to AWS") {
		t.Errorf("got %v", err)
	}
}

func TestAnInstanceRoleThatFailsOnceIsNotTakenForNone(t *testing.T) {
	newCloud(t, 1, http.StatusInternalServerError)
	e := ambientEnv(t)
	address, anonymous := guardedBucket(t)
	store := open(t, e, bucketWithoutKeys, address, "")
	if err := e.Retry(t.Context(), func() error { return put(t, store, "k", nil) }); err != nil || anonymous.Load() > 0 {
		t.Errorf("got %v, after %d anonymous requests", err, anonymous.Load())
	}
}

func TestAFaultOfGooglesMetadataServerMayPass(t *testing.T) {
	for status, want := range map[int]bool{http.StatusGatewayTimeout: true, http.StatusForbidden: false} {
		newCloud(t, 100, status)
		_, err := google.ComputeTokenSource("").Token()
		if statusOf(err) != status || isTransient(err) != want {
			t.Errorf("%d gives %v", status, err)
		}
	}
}

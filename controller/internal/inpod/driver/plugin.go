package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"oarlock.dev/oarlock/controller/api/storage"
)

// PluginStore is the Store of one artifact that a plugin reaches.
//
// A plugin moves a whole file or folder in one call, and decides how a folder is stored. The files pass through
// the plugin's volume as copies, so it needs no permission for the step's files, and follows no link that the step has left.
// Put gathers them there, and Finish has them stored. Load takes the place of Get.
type PluginStore struct {
	conn     *grpc.ClientConn
	artifact storage.Artifact
	// dir is this artifact's folder in the plugin's volume, and name is its file or folder in dir.
	dir, name string
}

func newPluginStore(conn *grpc.ClientConn, a storage.Artifact, volume string) *PluginStore {
	// A plugin may take the type of the content from the name's ending.
	name := cmp.Or(strings.Trim(path.Base(a.Key()), "./"), "artifact")
	return &PluginStore{conn: conn, artifact: a, dir: filepath.Join(volume, rand.Text()), name: name}
}

// request returns the message of every call but Save, which has the artifact in another field.
func (s *PluginStore) request() message { return message{}.nested(1, artifactMessage(&s.artifact)) }

func (s *PluginStore) path() string { return filepath.Join(s.dir, s.name) }

// Load copies the artifact to a path that does not exist yet, and reports whether it is a folder.
func (s *PluginStore) Load(ctx context.Context, to string) (folder bool, err error) {
	defer os.RemoveAll(s.dir)
	// The plugin may be another user, whatever the umask.
	if err := cmp.Or(os.Mkdir(s.dir, 0o777), os.Chmod(s.dir, 0o777)); err != nil {
		return false, err
	}
	if err := s.do(ctx, "Load", s.request().text(2, s.path())); err != nil {
		return false, err
	}
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return false, err
	}
	defer root.Close()
	switch info, err := root.Stat(s.name); {
	case errors.Is(err, fs.ErrNotExist):
		return false, s.failure("Load", fmt.Errorf("it wrote nothing for key %s: %w", s.artifact.Key(), ErrNotFound))
	case err != nil:
		return false, err
	case info.IsDir():
		tree, err := fs.Sub(root.FS(), s.name)
		if err != nil {
			return false, err
		}
		return true, os.CopyFS(to, tree)
	case !info.Mode().IsRegular():
		return false, s.failure("Load", errors.New("it wrote neither a file nor a folder"))
	}
	file, err := root.Open(s.name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	return false, writeFile(to, file)
}

func writeFile(name string, content io.Reader) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Close())
}

// Get is not supported, because a plugin may answer with a folder.
func (s *PluginStore) Get(context.Context, string, *os.File) error { return errors.ErrUnsupported }

// Put sets aside the artifact, one file below its key, or the marker of an empty folder.
func (s *PluginStore) Put(_ context.Context, key string, content *io.SectionReader) error {
	file := s.path()
	if own := s.artifact.Key(); key != own {
		below, err := filepath.Rel(own, key)
		if err != nil || !filepath.IsLocal(below) {
			return fmt.Errorf("key %s is not below %s", key, own)
		}
		file = filepath.Join(file, below)
	}
	if strings.HasSuffix(key, "/") && content.Size() == 0 {
		return os.MkdirAll(file, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return writeFile(file, rewound(content))
}

// Finish has the plugin store what was put. If that is nothing, the artifact is an empty folder.
func (s *PluginStore) Finish(ctx context.Context, _ string) error {
	if _, err := os.Stat(s.path()); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(s.path(), 0o755); err != nil {
			return err
		}
	}
	if err := s.do(ctx, "Save", message{}.text(1, s.path()).nested(2, artifactMessage(&s.artifact))); err != nil {
		return err // The files stay, in case this is tried again.
	}
	_ = os.RemoveAll(s.dir) // The artifact is stored, and what stays here goes with the pod.
	return nil
}

// List returns what the plugin lists for the artifact's key, which it gets as written.
func (s *PluginStore) List(ctx context.Context, _ string) ([]string, error) {
	r, err := s.call(ctx, "ListObjects", s.request())
	if err == nil && r.cause != "" {
		return nil, s.failure("ListObjects", errors.New(r.cause))
	}
	return r.keys, err
}

// Delete removes the whole artifact.
func (s *PluginStore) Delete(ctx context.Context, _ string) error {
	return s.do(ctx, "Delete", s.request())
}

// do makes a call whose reply says whether it succeeded.
func (s *PluginStore) do(ctx context.Context, method string, request message) error {
	r, err := s.call(ctx, method, request)
	if err == nil && !r.succeeded {
		return s.failure(method, errors.New(cmp.Or(r.cause, "it gave no cause")))
	}
	return err
}

func (s *PluginStore) call(ctx context.Context, method string, request message) (reply, error) {
	var answer message
	switch err := s.conn.Invoke(ctx, pluginService+method, &request, &answer); {
	case err != nil && ctx.Err() != nil:
		return reply{}, ctx.Err()
	case status.Code(err) == codes.NotFound:
		return reply{}, s.failure(method, fmt.Errorf("%w: %s", ErrNotFound, status.Convert(err).Message()))
	case err != nil:
		return reply{}, s.failure(method, err)
	}
	r, err := parseReply(answer)
	if err != nil {
		return r, s.failure(method, err)
	}
	return r, nil
}

// failure returns the error of a call. It has the form that Argo gives it, because a retry expression may match that.
func (s *PluginStore) failure(method string, cause error) error {
	verb := strings.ToLower(strings.Replace(method, "Objects", " objects", 1))
	return fmt.Errorf("plugin %s %s failed: %w", s.artifact.Plugin.Name, verb, cause)
}

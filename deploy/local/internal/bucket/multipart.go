package bucket

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/xml"
	"io"
	"net/http"
	"strconv"
)

// maxPartList bounds the body that completes an upload, which has at most 10,000 parts.
const maxPartList = 4 << 20

type uploadResult struct {
	XMLName     xml.Name
	Bucket, Key string
	ID          string `xml:"UploadId,omitempty"`
	ETag        string `xml:",omitempty"`
}

// serveUpload keeps the parts of an upload as files in a folder, and joins them at the end.
func (b *Bucket) serveUpload(w http.ResponseWriter, r *http.Request, key string) (any, error) {
	query := r.URL.Query()
	result := uploadResult{Bucket: Name, Key: key}
	dir := draftsDir + "/upload-" + hex.EncodeToString([]byte(query.Get("uploadId")))
	switch {
	case r.Method == http.MethodPost && query.Has("uploads"):
		result.XMLName.Local, result.ID = "InitiateMultipartUploadResult", rand.Text()
		return result, nil
	case r.Method == http.MethodPut:
		number, err := strconv.Atoi(query.Get("partNumber"))
		if err != nil {
			return nil, err
		}
		return nil, b.receive(w, r, dir+"/"+strconv.Itoa(number))
	case r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
		return nil, b.root.RemoveAll(dir)
	case r.Method != http.MethodPost:
		return nil, errNotImplemented
	}
	var list struct {
		Numbers []int `xml:"Part>PartNumber"`
	}
	err := xml.NewDecoder(io.LimitReader(r.Body, maxPartList)).Decode(&list)
	if err == nil {
		result.XMLName.Local = "CompleteMultipartUploadResult"
		result.ETag, err = b.write(fileOf(key), func(whole io.Writer) error { return b.join(whole, dir, list.Numbers) })
	}
	return result, cmp.Or(err, b.root.RemoveAll(dir))
}

func (b *Bucket) join(whole io.Writer, dir string, numbers []int) error {
	for _, number := range numbers {
		part, err := b.root.Open(dir + "/" + strconv.Itoa(number))
		if err != nil {
			return err
		}
		_, err = io.Copy(whole, part)
		if err := cmp.Or(err, part.Close()); err != nil {
			return err
		}
	}
	return nil
}

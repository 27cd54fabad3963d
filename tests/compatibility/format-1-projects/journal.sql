PRAGMA application_id = 1179667534;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE calls (
    tool TEXT, run TEXT, step TEXT, serial INTEGER, key TEXT NOT NULL, args TEXT NOT NULL,
    PRIMARY KEY (tool, run, step, serial)
) WITHOUT ROWID;
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
CREATE TABLE events (
    run TEXT, number INTEGER, kind TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, number)
) WITHOUT ROWID;
INSERT INTO "events" VALUES('deploy',0,'RunStarted','{"at":1798774045.9846218,"digest":"v1:7a00ed0741609da6b34293b1179b288c853bcfa50e91a51f1cf0eea7117e7f6c","nonce":"9d1e5bd473ac85c2","by":"approver","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"path":"deploy.md","inputs":{}}');
INSERT INTO "events" VALUES('deploy',1,'EngineStarted','{"at":1798774045.985806,"lanes":1}');
INSERT INTO "events" VALUES('deploy',2,'GateOpened','{"at":1798774045.985806,"step":"go","digest":"046c6300e33269d5a02da74a276386b0","args":{}}');
INSERT INTO "events" VALUES('deploy',3,'RunStopped','{"at":1798774045.986738,"state":"waiting","reason":"step \"go\" awaits confirmation"}');
INSERT INTO "events" VALUES('deploy',4,'Answered','{"at":1798774046.2048008,"step":"go","value":true,"by":"approver","digest":"046c6300e33269d5a02da74a276386b0"}');
INSERT INTO "events" VALUES('post',0,'RunStarted','{"at":1798774046.9049766,"digest":"v1:c8a3d480e3bbff77b113b66bda14f9295bba9a70ccc091d01944613fd2e937ce","nonce":"82aa5c3450f3f7a1","by":"approver","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"path":"post.md","inputs":{}}');
INSERT INTO "events" VALUES('post',1,'EngineStarted','{"at":1798774046.906186,"lanes":1}');
INSERT INTO "events" VALUES('post',2,'AttemptStarted','{"at":1798774046.906186,"step":"go","effect":"once","key":"bcd7af7df67ec9f67a973e0893364ddc"}');
INSERT INTO "events" VALUES('post',3,'AttemptEnded','{"at":1798774046.921849,"step":"go","output":"posted","receipt":true}');
INSERT INTO "events" VALUES('post',4,'StepEnded','{"at":1798774046.921849,"step":"go"}');
INSERT INTO "events" VALUES('post',5,'RunStopped','{"at":1798774046.921849,"state":"done"}');
INSERT INTO "events" VALUES('release',0,'RunStarted','{"at":1798774046.4503524,"digest":"v1:782ea6c4846ad285229370faad83cb02ee7a3f75d02325e003c7612e8fd8ce3f","nonce":"20e5d227c2ca822b","by":"approver","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"path":"release.md","inputs":{}}');
INSERT INTO "events" VALUES('release',1,'EngineStarted','{"at":1798774046.451746,"lanes":1}');
INSERT INTO "events" VALUES('release',2,'GateOpened','{"at":1798774046.451746,"step":"go","digest":"57cbb2c7d65313bea0120441981935cd","args":{}}');
INSERT INTO "events" VALUES('release',3,'RunStopped','{"at":1798774046.45256,"state":"waiting","reason":"step \"go\" awaits confirmation"}');
INSERT INTO "events" VALUES('release',4,'Answered','{"at":1798774046.6787546,"step":"go","value":true,"by":"approver","digest":"57cbb2c7d65313bea0120441981935cd"}');
CREATE TABLE plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "plans" VALUES('v1:7a00ed0741609da6b34293b1179b288c853bcfa50e91a51f1cf0eea7117e7f6c','{"steps":[{"confirm":true,"id":"go","run":"echo deployed; echo deploy >> effects","title":"Deploy"}],"title":"Deploy"}');
INSERT INTO "plans" VALUES('v1:782ea6c4846ad285229370faad83cb02ee7a3f75d02325e003c7612e8fd8ce3f','{"steps":[{"confirm":true,"id":"go","run":"echo release >> effects","title":"Release"}],"title":"Release the shop"}');
INSERT INTO "plans" VALUES('v1:c8a3d480e3bbff77b113b66bda14f9295bba9a70ccc091d01944613fd2e937ce','{"steps":[{"id":"go","run":"echo posted; echo post >> effects","title":"Post"}],"title":"Post"}');
INSERT INTO "plans" VALUES('v1:53759d31260208542a6983f6c63031743cca5b943088128789e92cfc3a63ca3e','{"steps":[{"confirm":true,"id":"go","run":"echo release >> effects","title":"Release"}],"title":"Release the blog"}');
CREATE TABLE runs (id TEXT NOT NULL UNIQUE, family TEXT NOT NULL, alias TEXT, path TEXT);
INSERT INTO "runs" VALUES('deploy','deploy','deploy','deploy.md');
INSERT INTO "runs" VALUES('release','release','release','release.md');
INSERT INTO "runs" VALUES('post','post','post','post.md');
CREATE TABLE verdicts (id INTEGER PRIMARY KEY, digest TEXT NOT NULL, path TEXT, body TEXT NOT NULL);
INSERT INTO "verdicts" VALUES(1,'v1:7a00ed0741609da6b34293b1179b288c853bcfa50e91a51f1cf0eea7117e7f6c','deploy.md','{"kind":"approved","digest":"v1:7a00ed0741609da6b34293b1179b288c853bcfa50e91a51f1cf0eea7117e7f6c","path":"deploy.md","by":"approver","at":1798774045.977215,"why":"","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"head":null,"usage":[]}');
INSERT INTO "verdicts" VALUES(2,'v1:782ea6c4846ad285229370faad83cb02ee7a3f75d02325e003c7612e8fd8ce3f','release.md','{"kind":"approved","digest":"v1:782ea6c4846ad285229370faad83cb02ee7a3f75d02325e003c7612e8fd8ce3f","path":"release.md","by":"approver","at":1798774046.4476113,"why":"","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"head":null,"usage":[]}');
INSERT INTO "verdicts" VALUES(3,'v1:c8a3d480e3bbff77b113b66bda14f9295bba9a70ccc091d01944613fd2e937ce','post.md','{"kind":"approved","digest":"v1:c8a3d480e3bbff77b113b66bda14f9295bba9a70ccc091d01944613fd2e937ce","path":"post.md","by":"approver","at":1798774046.9025102,"why":"","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"head":null,"usage":[]}');
INSERT INTO "verdicts" VALUES(4,'v1:53759d31260208542a6983f6c63031743cca5b943088128789e92cfc3a63ca3e','release.md','{"kind":"approved","digest":"v1:53759d31260208542a6983f6c63031743cca5b943088128789e92cfc3a63ca3e","path":"release.md","by":"approver","at":1798774047.197028,"why":"","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16"},"head":null,"usage":[]}');
CREATE INDEX verdicts_by_digest ON verdicts (digest);
CREATE INDEX runs_by_family ON runs (family);
CREATE INDEX runs_by_alias ON runs (alias);
COMMIT;

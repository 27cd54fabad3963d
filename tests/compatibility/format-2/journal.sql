PRAGMA application_id = 1179667534;
PRAGMA user_version = 2;
PRAGMA journal_mode = wal;
BEGIN TRANSACTION;
CREATE TABLE batch_rows (
    batch TEXT, line INTEGER, family TEXT NOT NULL, given TEXT NOT NULL, unused TEXT NOT NULL,
    run TEXT,  -- its id in the batch's project
    withdrawn INTEGER NOT NULL, forgotten INTEGER NOT NULL,
    PRIMARY KEY (batch, line)
) WITHOUT ROWID;
INSERT INTO "batch_rows" VALUES('batch/1',1,'pay-856b947b72@staging','{"invoice":"row"}','{}','pay-856b947b72@staging',0,0);
CREATE TABLE batches (
    project TEXT NOT NULL, id TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL, path TEXT, source TEXT,
    again INTEGER NOT NULL, scope TEXT NOT NULL, open INTEGER NOT NULL, dropped TEXT,
    given_by TEXT NOT NULL, variables TEXT NOT NULL, serial INTEGER PRIMARY KEY
);
INSERT INTO "batches" VALUES('','batch/1','02c64cd27da73c7597020a6067e42d62','v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','plans/pay.md',NULL,0,'["staging",null]',0,NULL,'bob','{}',1);
CREATE TABLE branches (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE calls (
    tool TEXT, run TEXT, step TEXT, serial INTEGER, key TEXT NOT NULL, args TEXT NOT NULL,
    PRIMARY KEY (tool, run, step, serial)
) WITHOUT ROWID;
INSERT INTO "calls" VALUES('pay','forgotten@staging','0803e0068a8aaf07c780925425f47590',1,'0803e0068a8aaf07c780925425f47590','{"invoice":"de8910d425992ef77a9bd6daaaa6f8de","amount":"d5c007b48646b7a13c8056d89e7c8585","\u0000environment":"e217729e54f235396b0876066d6ab79e","\u0000forgotten":""}');
INSERT INTO "calls" VALUES('pay','paid@staging','pay',1,'d06a2bc2761e4f575c0256b03340a16c','{"$typed":{"invoice":"paid","amount":{"$decimal":"12.50"},"\u0000environment":"staging"}}');
INSERT INTO "calls" VALUES('pay','undone@staging','pay',1,'66c2447bb3937151ee0c50592c94296d','{"$typed":{"invoice":"undone","amount":{"$decimal":"12.50"},"\u0000environment":"staging"}}');
INSERT INTO "calls" VALUES('remind','chase@staging','remind.A1',1,'3b662ef6bff439aa6476ef614166f173','{"invoice":"A1","\u0000environment":"staging"}');
INSERT INTO "calls" VALUES('remind','chase@staging','remind.C3',1,'54a20c737fddb8845e343689a659f31b','{"invoice":"C3","\u0000environment":"staging"}');
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, process TEXT NOT NULL, until REAL NOT NULL,
    PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
CREATE TABLE counters (id INTEGER PRIMARY KEY, tools TEXT NOT NULL, names TEXT NOT NULL);
INSERT INTO "counters" VALUES(1,'pay','["\u0000environment", "invoice"]');
CREATE TABLE events (
    run TEXT, number INTEGER, kind TEXT NOT NULL, body TEXT NOT NULL,
    format INTEGER NOT NULL,  -- so that an older Foreplan that is still connected cannot append
    PRIMARY KEY (run, number)
) WITHOUT ROWID;
INSERT INTO "events" VALUES('chase@staging',0,'RunStarted','{"at":1798793895.25406,"digest":"v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351","nonce":"3330782c1d7b8ed4","by":"bob","pins":{"tool:invoices":"dea815f49bad78efa8bb916b584cce64","tool:remind":"22f07ea1128b155fb7297210b503065b","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/chase.md","record":3,"environment":"staging","variables":{},"started_by":"bob"}',2);
INSERT INTO "events" VALUES('chase@staging',1,'EngineStarted','{"at":1798793895.257262,"lanes":4}',2);
INSERT INTO "events" VALUES('chase@staging',2,'AttemptStarted','{"at":1798793895.257262,"step":"all","key":"8f85ceb7c1119425dab0278f3372ba67","tool":"invoices","form":{}}',2);
INSERT INTO "events" VALUES('chase@staging',3,'AttemptEnded','{"$typed":{"at":1798793895.274884,"step":"all","result":"ok","then":"verify","output":[{"id":"A1","due":{"$decimal":"12.50"}},{"id":"B2","due":{"$decimal":"0"}},{"id":"C3","due":{"$decimal":"7.10"}}],"known":true,"reason":"","commit":null,"receipt":false,"spent":false,"wait":0,"alive":false,"caveat":"","stacked":false}}',2);
INSERT INTO "events" VALUES('chase@staging',4,'StepEnded','{"at":1798793895.274884,"step":"all"}',2);
INSERT INTO "events" VALUES('chase@staging',5,'Produced','{"$typed":{"at":1798793895.274884,"step":"due","output":[{"id":"A1","due":{"$decimal":"12.50"}},{"id":"C3","due":{"$decimal":"7.10"}}]}}',2);
INSERT INTO "events" VALUES('chase@staging',6,'StepEnded','{"at":1798793895.274884,"step":"due"}',2);
INSERT INTO "events" VALUES('chase@staging',7,'Listed','{"$typed":{"at":1798793895.274884,"step":"remind","items":[{"id":"A1","due":{"$decimal":"12.50"}},{"id":"C3","due":{"$decimal":"7.10"}}],"keys":["A1","C3"]}}',2);
INSERT INTO "events" VALUES('chase@staging',8,'AttemptStarted','{"at":1798793895.274884,"step":"remind.A1","effect":"once","key":"3b662ef6bff439aa6476ef614166f173","tool":"remind","args":{"invoice":"A1"},"counted":true,"form":{}}',2);
INSERT INTO "events" VALUES('chase@staging',9,'AttemptStarted','{"at":1798793895.274884,"step":"remind.C3","effect":"once","key":"54a20c737fddb8845e343689a659f31b","tool":"remind","args":{"invoice":"C3"},"counted":true,"form":{}}',2);
INSERT INTO "events" VALUES('chase@staging',10,'AttemptEnded','{"at":1798793895.278907,"step":"remind.C3","receipt":true}',2);
INSERT INTO "events" VALUES('chase@staging',11,'StepEnded','{"at":1798793895.278907,"step":"remind.C3"}',2);
INSERT INTO "events" VALUES('chase@staging',12,'WaitBegan','{"at":1798793895.278907,"step":"reply.C3","since":1798793895.278907,"until":4952393895.278907,"signal":"paid-C3"}',2);
INSERT INTO "events" VALUES('chase@staging',13,'StepHeld','{"at":1798793895.278907,"step":"reply.C3","hold":"wait","reason":"waits for the signal \"paid-C3\", until 2126-12-08T08:58:15Z"}',2);
INSERT INTO "events" VALUES('chase@staging',14,'AttemptEnded','{"at":1798793895.279887,"step":"remind.A1","receipt":true}',2);
INSERT INTO "events" VALUES('chase@staging',15,'StepEnded','{"at":1798793895.279887,"step":"remind.A1"}',2);
INSERT INTO "events" VALUES('chase@staging',16,'StepEnded','{"at":1798793895.279887,"step":"remind"}',2);
INSERT INTO "events" VALUES('chase@staging',17,'WaitBegan','{"at":1798793895.279887,"step":"reply.A1","since":1798793895.279887,"until":4952393895.279887,"signal":"paid-A1"}',2);
INSERT INTO "events" VALUES('chase@staging',18,'StepHeld','{"at":1798793895.279887,"step":"reply.A1","hold":"wait","reason":"waits for the signal \"paid-A1\", until 2126-12-08T08:58:15Z"}',2);
INSERT INTO "events" VALUES('chase@staging',19,'RunStopped','{"at":1798793895.279887,"state":"waiting","reason":"the step \"reply.C3\" waits for the signal \"paid-C3\", until 2126-12-08T08:58:15Z (and 1 more)"}',2);
INSERT INTO "events" VALUES('chase@staging',20,'Signalled','{"at":1798793895.2838085,"name":"paid-A1","arrived":1798793895.2837934,"by":"bank","data":{"amount":12.5}}',2);
INSERT INTO "events" VALUES('chase@staging',21,'EngineStarted','{"at":1798793895.291788,"lanes":4}',2);
INSERT INTO "events" VALUES('chase@staging',22,'Produced','{"at":1798793895.291788,"step":"reply.A1","output":{"timed_out":false,"data":{"amount":12.5}}}',2);
INSERT INTO "events" VALUES('chase@staging',23,'StepEnded','{"at":1798793895.291788,"step":"reply.A1"}',2);
INSERT INTO "events" VALUES('chase@staging',24,'RunStopped','{"at":1798793895.291788,"state":"waiting","reason":"the step \"reply.C3\" waits for the signal \"paid-C3\", until 2126-12-08T08:58:15Z"}',2);
INSERT INTO "events" VALUES('confirmed@staging',0,'RunStarted','{"at":1798793895.34994,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","nonce":"411bfb62c92179d3","by":"bob","pins":{"tool:pay":"6bf5ebca17656ab26e042e8a591dbd7d","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/pay.md","inputs":{"invoice":"confirmed"},"record":3,"environment":"staging","variables":{},"inputs_by":"bob","started_by":"bob"}',2);
INSERT INTO "events" VALUES('confirmed@staging',1,'EngineStarted','{"at":1798793895.351973,"lanes":4}',2);
INSERT INTO "events" VALUES('confirmed@staging',2,'GateOpened','{"$typed":{"at":1798793895.351973,"step":"pay","digest":"3d8ddcf480fb3d73e54768c40776e817","args":{"invoice":"confirmed","amount":{"$decimal":"12.50"}},"key":"58611ccdaeec4d43806587ce644fc708","form":{},"concern":"","call":"","approvers":["ann","cy"],"barred":"bob"}}',2);
INSERT INTO "events" VALUES('confirmed@staging',3,'RunStopped','{"at":1798793895.351973,"state":"waiting","reason":"step \"pay\" awaits confirmation"}',2);
INSERT INTO "events" VALUES('confirmed@staging',4,'Answered','{"at":1798793895.3553493,"step":"pay","value":true,"by":"ann","digest":"3d8ddcf480fb3d73e54768c40776e817"}',2);
INSERT INTO "events" VALUES('forgotten@staging',0,'RunStarted','{"at":1798793895.3327475,"digest":"v1:de8a7dbf1447da0fdfd5943f096e97525584385e4aac30d40962548b849494b0","nonce":"","by":"bob","path":"plans/pay.md","environment":"staging"}',2);
INSERT INTO "events" VALUES('forgotten@staging',1,'Remnant','{"at":1798793895.3327475,"step":"","kind":"run","text":"started by bob on plan v1:ae4116fdb8a5, approved by bob"}',2);
INSERT INTO "events" VALUES('forgotten@staging',2,'Remnant','{"at":1798793895.337651,"step":"pay","kind":"answer","text":"ann confirmed it"}',2);
INSERT INTO "events" VALUES('forgotten@staging',3,'Remnant','{"at":1798793895.342508,"step":"pay","kind":"attempt","text":"began pay"}',2);
INSERT INTO "events" VALUES('forgotten@staging',4,'RunStopped','{"at":1798793895.34469,"state":"done","reason":"it has been forgotten"}',2);
INSERT INTO "events" VALUES('forgotten@staging',5,'Forgotten','{"at":1798793895.3731182,"by":"ann","digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","versions":["v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782"],"inputs":{"invoice":"36b79a2dccf7b01126e12dfa77c38ab6"},"acted":["pay"]}',2);
INSERT INTO "events" VALUES('greet@staging',0,'RunStarted','{"at":1798793895.4500525,"digest":"v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a","nonce":"0eb11e030b542dfb","by":"bob","pins":{"role:executor":"d48e98e98da6bb2ca58288253446c1f6","sandbox":"456e2e3fa05ee1e2f4e529558008ce16","workspace":"3654b81ccb905794c6af600bc6ba4b8b","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/greet.md","record":5,"environment":"staging","variables":{},"started_by":"bob"}',2);
INSERT INTO "events" VALUES('greet@staging',1,'BranchOpened','{"at":1798793895.4501293,"branch":"foreplan/greet-staging.d48ba006","base":"5c8a3a76aa07a9daa6a4018280b9d097aa9183ef","source":"main"}',2);
INSERT INTO "events" VALUES('greet@staging',2,'Noted','{"at":1798793895.4501336,"step":"","text":"The run starts from HEAD (5c8a3a76). Your uncommitted changes stay as they are, and are not part of it: ledger."}',2);
INSERT INTO "events" VALUES('greet@staging',3,'EngineStarted','{"at":1798793895.460814,"lanes":4}',2);
INSERT INTO "events" VALUES('greet@staging',4,'AttemptStarted','{"at":1798793895.460814,"step":"hello","effect":"idempotent","key":"342ba8a6901493dfd6b31656132582ae","staged":true}',2);
INSERT INTO "events" VALUES('greet@staging',5,'AttemptBegan','{"at":1798793895.500371,"step":"hello"}',2);
INSERT INTO "events" VALUES('greet@staging',6,'ModelCalled','{"at":1798793895.50952,"step":"hello","usage":{"role":"executor","model":"script","calls":1,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":null,"seconds":0.006144210001366446,"subscription":false,"conversation":null}}',2);
INSERT INTO "events" VALUES('greet@staging',7,'AttemptEnded','{"at":1798793895.533746,"step":"hello","output":"","commit":"2f36832621fc6fedf88eae8f7583d116c0fe8fff"}',2);
INSERT INTO "events" VALUES('greet@staging',8,'AttemptStarted','{"at":1798793895.533746,"step":"hello","phase":"stack"}',2);
INSERT INTO "events" VALUES('greet@staging',9,'AttemptEnded','{"at":1798793895.554372,"step":"hello","output":{"parent":"5c8a3a76aa07a9daa6a4018280b9d097aa9183ef","paths":["hello.txt"],"conflicts":[],"flagged":false},"commit":"1cfcf9a3e196ce76d393a4a90dac9aba78c6eb40","stacked":true}',2);
INSERT INTO "events" VALUES('greet@staging',10,'Queued','{"at":1798793895.554372,"step":"hello"}',2);
INSERT INTO "events" VALUES('greet@staging',11,'AttemptStarted','{"at":1798793895.554372,"step":"hello","phase":"verify"}',2);
INSERT INTO "events" VALUES('greet@staging',12,'Checked','{"at":1798793895.572455,"step":"hello","check":"test -s hello.txt","ok":true,"attempt":1,"version":1}',2);
INSERT INTO "events" VALUES('greet@staging',13,'Checked','{"at":1798793895.580148,"step":"hello","check":"test -s agent.sh","ok":true,"attempt":1,"version":1}',2);
INSERT INTO "events" VALUES('greet@staging',14,'AttemptEnded','{"at":1798793895.580148,"step":"hello"}',2);
INSERT INTO "events" VALUES('greet@staging',15,'Landing','{"at":1798793895.580148,"step":"hello","commit":"1cfcf9a3e196ce76d393a4a90dac9aba78c6eb40"}',2);
INSERT INTO "events" VALUES('greet@staging',16,'AttemptStarted','{"at":1798793895.580148,"step":"hello","phase":"land"}',2);
INSERT INTO "events" VALUES('greet@staging',17,'AttemptEnded','{"at":1798793895.586617,"step":"hello","commit":"1cfcf9a3e196ce76d393a4a90dac9aba78c6eb40"}',2);
INSERT INTO "events" VALUES('greet@staging',18,'StepEnded','{"at":1798793895.586617,"step":"hello"}',2);
INSERT INTO "events" VALUES('greet@staging',19,'AttemptStarted','{"at":1798793895.586617,"step":"bye","effect":"idempotent","key":"29aafd80f4461869eff15b5821a8f82b","staged":true}',2);
INSERT INTO "events" VALUES('greet@staging',20,'AttemptBegan','{"at":1798793895.599981,"step":"bye"}',2);
INSERT INTO "events" VALUES('greet@staging',21,'ModelCalled','{"at":1798793895.608976,"step":"bye","usage":{"role":"executor","model":"script","calls":1,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":null,"seconds":0.006798941001761705,"subscription":false,"conversation":null}}',2);
INSERT INTO "events" VALUES('greet@staging',22,'AttemptEnded','{"at":1798793895.634245,"step":"bye","result":"asked","then":"act","output":"","reason":"Which other language?","commit":"12b681fd3e2c50c8b28fc5455e2cf071a920ef38"}',2);
INSERT INTO "events" VALUES('greet@staging',23,'Asked','{"at":1798793895.634245,"step":"bye","text":"Which other language?"}',2);
INSERT INTO "events" VALUES('greet@staging',24,'RunStopped','{"at":1798793895.634245,"state":"waiting","reason":"step \"bye\" awaits an answer"}',2);
INSERT INTO "events" VALUES('greet@staging',25,'Told','{"at":1798793895.6377552,"step":"bye","text":"Be brief","by":"bob"}',2);
INSERT INTO "events" VALUES('paid@staging',0,'RunStarted','{"at":1798793895.2995036,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","nonce":"395ead02b3f40d79","by":"bob","pins":{"tool:pay":"6bf5ebca17656ab26e042e8a591dbd7d","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/pay.md","inputs":{"invoice":"paid"},"record":3,"environment":"staging","variables":{},"inputs_by":"bob","started_by":"bob"}',2);
INSERT INTO "events" VALUES('paid@staging',1,'EngineStarted','{"at":1798793895.302552,"lanes":4}',2);
INSERT INTO "events" VALUES('paid@staging',2,'GateOpened','{"$typed":{"at":1798793895.302552,"step":"pay","digest":"e8754fdd7224b05a256b4f59427d09e9","args":{"invoice":"paid","amount":{"$decimal":"12.50"}},"key":"d06a2bc2761e4f575c0256b03340a16c","form":{},"concern":"","call":"","approvers":["ann","cy"],"barred":"bob"}}',2);
INSERT INTO "events" VALUES('paid@staging',3,'RunStopped','{"at":1798793895.302552,"state":"waiting","reason":"step \"pay\" awaits confirmation"}',2);
INSERT INTO "events" VALUES('paid@staging',4,'Answered','{"at":1798793895.3057184,"step":"pay","value":true,"by":"ann","digest":"e8754fdd7224b05a256b4f59427d09e9"}',2);
INSERT INTO "events" VALUES('paid@staging',5,'EngineStarted','{"at":1798793895.31039,"lanes":4}',2);
INSERT INTO "events" VALUES('paid@staging',6,'AttemptStarted','{"$typed":{"at":1798793895.31039,"step":"pay","phase":"act","number":1,"version":1,"effect":"once","key":"d06a2bc2761e4f575c0256b03340a16c","tool":"pay","args":{"invoice":"paid","amount":{"$decimal":"12.50"}},"undoable":true,"counted":true,"form":{},"parent":null,"staged":false}}',2);
INSERT INTO "events" VALUES('paid@staging',7,'AttemptEnded','{"$typed":{"at":1798793895.312682,"step":"pay","result":"ok","then":"verify","output":{"$decimal":"12.50"},"known":true,"reason":"","commit":null,"receipt":true,"spent":false,"wait":0,"alive":false,"caveat":"","stacked":false}}',2);
INSERT INTO "events" VALUES('paid@staging',8,'StepEnded','{"at":1798793895.312682,"step":"pay"}',2);
INSERT INTO "events" VALUES('paid@staging',9,'RunStopped','{"at":1798793895.312682,"state":"done"}',2);
INSERT INTO "events" VALUES('pay-856b947b72@staging',0,'RunStarted','{"at":1798793895.3986578,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","nonce":"7a0ba0cc00af7c2b","by":"bob","pins":{"tool:pay":"6bf5ebca17656ab26e042e8a591dbd7d","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/pay.md","inputs":{"invoice":"row"},"record":3,"environment":"staging","variables":{},"inputs_by":"bob","started_by":"bob"}',2);
INSERT INTO "events" VALUES('pay-856b947b72@staging',1,'EngineStarted','{"at":1798793895.399765,"lanes":4}',2);
INSERT INTO "events" VALUES('pay-856b947b72@staging',2,'GateOpened','{"$typed":{"at":1798793895.399765,"step":"pay","digest":"d44f7fe48416ca12a831538bd06bb960","args":{"invoice":"row","amount":{"$decimal":"12.50"}},"key":"35cbd8567f7f8d7bfbeb0097300e8ee6","form":{},"concern":"","call":"","approvers":["ann","cy"],"barred":"bob"}}',2);
INSERT INTO "events" VALUES('pay-856b947b72@staging',3,'RunStopped','{"at":1798793895.399765,"state":"waiting","reason":"step \"pay\" awaits confirmation"}',2);
INSERT INTO "events" VALUES('release@staging',0,'RunStarted','{"at":1798793895.4072812,"digest":"v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7","nonce":"f41a8065fda92b31","by":"bob","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/release.md","record":4,"environment":"staging","variables":{},"started_by":"bob"}',2);
INSERT INTO "events" VALUES('release@staging',1,'EngineStarted','{"at":1798793895.408612,"lanes":4}',2);
INSERT INTO "events" VALUES('release@staging',2,'AttemptStarted','{"at":1798793895.408612,"step":"build","effect":"idempotent","key":"2febc328765933b21f2a9d40c34b3414"}',2);
INSERT INTO "events" VALUES('release@staging',3,'AttemptEnded','{"at":1798793895.420757,"step":"build","result":"exited","then":"act","output":"","reason":"the command exited with status 1","spent":true}',2);
INSERT INTO "events" VALUES('release@staging',4,'StepEnded','{"at":1798793895.420757,"step":"build","state":"failed","reason":"the command exited with status 1","cause":"exited"}',2);
INSERT INTO "events" VALUES('release@staging',5,'ReplanRequested','{"at":1798793895.420757,"cause":"failure","subject":"build","evidence":"the command exited with status 1","steps":["build"]}',2);
INSERT INTO "events" VALUES('release@staging',6,'ReplanAbandoned','{"at":1798793895.420757,"requests":1,"reason":"the run has used its 0 replans (budget.replans)"}',2);
INSERT INTO "events" VALUES('release@staging',7,'StepHeld','{"at":1798793895.420757,"step":"publish","hold":"stuck","reason":"its prerequisite \"build\" failed"}',2);
INSERT INTO "events" VALUES('release@staging',8,'RunStopped','{"at":1798793895.420757,"state":"failed","reason":"step \"build\" failed: the command exited with status 1"}',2);
INSERT INTO "events" VALUES('release@staging',9,'VersionProposed','{"at":1798793895.4260828,"digest":"v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4","base":"v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7","cause":"the plan was edited","edited":true}',2);
INSERT INTO "events" VALUES('release@staging',10,'VersionApproved','{"at":1798793895.4261334,"digest":"v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4","by":"bob","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"record":5}',2);
INSERT INTO "events" VALUES('release@staging',11,'EngineStarted','{"at":1798793895.429518,"lanes":4}',2);
INSERT INTO "events" VALUES('release@staging',12,'VersionAdopted','{"at":1798793895.429518,"digest":"v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4","version":2,"reopened":["build"]}',2);
INSERT INTO "events" VALUES('release@staging',13,'AttemptStarted','{"at":1798793895.429518,"step":"build","number":2,"version":2,"effect":"idempotent","key":"2febc328765933b21f2a9d40c34b3414"}',2);
INSERT INTO "events" VALUES('release@staging',14,'AttemptEnded','{"at":1798793895.434836,"step":"build","output":"built"}',2);
INSERT INTO "events" VALUES('release@staging',15,'StepEnded','{"at":1798793895.434836,"step":"build"}',2);
INSERT INTO "events" VALUES('release@staging',16,'GateOpened','{"at":1798793895.434836,"step":"publish","digest":"567cf7b53e787f2e17db5d30346898af","args":{},"key":"274d8401bfb80686cdddbc8cc2f4a607"}',2);
INSERT INTO "events" VALUES('release@staging',17,'RunStopped','{"at":1798793895.434836,"state":"waiting","reason":"step \"publish\" awaits confirmation"}',2);
INSERT INTO "events" VALUES('undone@staging',0,'RunStarted','{"at":1798793895.31723,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","nonce":"b3d68a2b4c327dbc","by":"bob","pins":{"tool:pay":"6bf5ebca17656ab26e042e8a591dbd7d","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"path":"plans/pay.md","inputs":{"invoice":"undone"},"record":3,"environment":"staging","variables":{},"inputs_by":"bob","started_by":"bob"}',2);
INSERT INTO "events" VALUES('undone@staging',1,'EngineStarted','{"at":1798793895.318788,"lanes":4}',2);
INSERT INTO "events" VALUES('undone@staging',2,'GateOpened','{"$typed":{"at":1798793895.318788,"step":"pay","digest":"9be0ff513734cfa7941cbcd813d97811","args":{"invoice":"undone","amount":{"$decimal":"12.50"}},"key":"66c2447bb3937151ee0c50592c94296d","form":{},"concern":"","call":"","approvers":["ann","cy"],"barred":"bob"}}',2);
INSERT INTO "events" VALUES('undone@staging',3,'RunStopped','{"at":1798793895.318788,"state":"waiting","reason":"step \"pay\" awaits confirmation"}',2);
INSERT INTO "events" VALUES('undone@staging',4,'Answered','{"at":1798793895.3216882,"step":"pay","value":true,"by":"ann","digest":"9be0ff513734cfa7941cbcd813d97811"}',2);
INSERT INTO "events" VALUES('undone@staging',5,'EngineStarted','{"at":1798793895.326334,"lanes":4}',2);
INSERT INTO "events" VALUES('undone@staging',6,'AttemptStarted','{"$typed":{"at":1798793895.326334,"step":"pay","phase":"act","number":1,"version":1,"effect":"once","key":"66c2447bb3937151ee0c50592c94296d","tool":"pay","args":{"invoice":"undone","amount":{"$decimal":"12.50"}},"undoable":true,"counted":true,"form":{},"parent":null,"staged":false}}',2);
INSERT INTO "events" VALUES('undone@staging',7,'AttemptEnded','{"$typed":{"at":1798793895.328261,"step":"pay","result":"ok","then":"verify","output":{"$decimal":"12.50"},"known":true,"reason":"","commit":null,"receipt":true,"spent":false,"wait":0,"alive":false,"caveat":"","stacked":false}}',2);
INSERT INTO "events" VALUES('undone@staging',8,'StepEnded','{"at":1798793895.328261,"step":"pay"}',2);
INSERT INTO "events" VALUES('undone@staging',9,'RunStopped','{"at":1798793895.328261,"state":"done"}',2);
INSERT INTO "events" VALUES('undone@staging',10,'UndoRequested','{"at":1798793895.3568609,"by":"ann"}',2);
INSERT INTO "events" VALUES('undone@staging',11,'EngineStarted','{"at":1798793895.359868,"lanes":4}',2);
INSERT INTO "events" VALUES('undone@staging',12,'AttemptStarted','{"at":1798793895.359868,"step":"pay","phase":"undo","effect":"once"}',2);
INSERT INTO "events" VALUES('undone@staging',13,'AttemptEnded','{"at":1798793895.361381,"step":"pay","then":"undo"}',2);
INSERT INTO "events" VALUES('undone@staging',14,'StepEnded','{"at":1798793895.361381,"step":"pay","state":"undone"}',2);
INSERT INTO "events" VALUES('undone@staging',15,'RunStopped','{"at":1798793895.361381,"state":"undone","reason":"ann undid it"}',2);
CREATE TABLE finishes (
    digest TEXT, environment TEXT, run TEXT, PRIMARY KEY (digest, environment, run)
) WITHOUT ROWID;
INSERT INTO "finishes" VALUES('v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','staging','forgotten@staging');
INSERT INTO "finishes" VALUES('v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','staging','paid@staging');
INSERT INTO "finishes" VALUES('v1:de8a7dbf1447da0fdfd5943f096e97525584385e4aac30d40962548b849494b0','staging','forgotten@staging');
CREATE TABLE follow_ups (
    serial INTEGER PRIMARY KEY,
    project TEXT NOT NULL, branch TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL
);
CREATE TABLE periods (
    series TEXT, until REAL, run TEXT, since REAL NOT NULL, every TEXT NOT NULL, period TEXT NOT NULL,
    PRIMARY KEY (series, until, run)
) WITHOUT ROWID;
CREATE TABLE plan_records (
    id INTEGER PRIMARY KEY,
    project TEXT,  -- null for an approval from format 1 whose project is not known
    kind TEXT NOT NULL, digest TEXT NOT NULL, path TEXT,
    environment TEXT NOT NULL, input_names TEXT NOT NULL, input_hash TEXT NOT NULL,
    body TEXT NOT NULL
);
INSERT INTO "plan_records" VALUES(1,'','approved','v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351','plans/chase.md','staging','[]','e10808d43975dc400731053386849f86','{"kind":"approved","digest":"v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351","bases":[],"run":null,"environment":"staging","inputs":{},"path":"plans/chase.md","by":"bob","proven":true,"at":1798793895.1799643,"why":"","pins":{"tool:invoices":"dea815f49bad78efa8bb916b584cce64","tool:remind":"22f07ea1128b155fb7297210b503065b","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"head":null,"usage":[],"copy":false,"inputs_hidden":false,"plan_erased":false,"number":0}');
INSERT INTO "plan_records" VALUES(2,'','approved','v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','plans/pay.md','staging','[]','e10808d43975dc400731053386849f86','{"kind":"approved","digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","bases":[],"run":null,"environment":"staging","inputs":{},"path":"plans/pay.md","by":"bob","proven":true,"at":1798793895.1891813,"why":"","pins":{"tool:pay":"6bf5ebca17656ab26e042e8a591dbd7d","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"head":null,"usage":[],"copy":false,"inputs_hidden":false,"plan_erased":false,"number":0}');
INSERT INTO "plan_records" VALUES(3,'','approved','v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a','plans/greet.md','staging','[]','e10808d43975dc400731053386849f86','{"kind":"approved","digest":"v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a","bases":[],"run":null,"environment":"staging","inputs":{},"path":"plans/greet.md","by":"bob","proven":true,"at":1798793895.194133,"why":"","pins":{"role:executor":"d48e98e98da6bb2ca58288253446c1f6","sandbox":"456e2e3fa05ee1e2f4e529558008ce16","workspace":"3654b81ccb905794c6af600bc6ba4b8b","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"head":"5c8a3a76aa07a9daa6a4018280b9d097aa9183ef","usage":[],"copy":false,"inputs_hidden":false,"plan_erased":false,"number":0}');
INSERT INTO "plan_records" VALUES(4,'','approved','v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7','plans/release.md','staging','[]','e10808d43975dc400731053386849f86','{"kind":"approved","digest":"v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7","bases":[],"run":null,"environment":"staging","inputs":{},"path":"plans/release.md","by":"bob","proven":true,"at":1798793895.4041753,"why":"","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"head":null,"usage":[],"copy":false,"inputs_hidden":false,"plan_erased":false,"number":0}');
INSERT INTO "plan_records" VALUES(5,'','approved','v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4','plans/release.md','staging','[]','e10808d43975dc400731053386849f86','{"kind":"approved","digest":"v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4","bases":["v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7"],"run":null,"environment":"staging","inputs":{},"path":"plans/release.md","by":"bob","proven":true,"at":1798793895.4246938,"why":"","pins":{"sandbox":"456e2e3fa05ee1e2f4e529558008ce16","variables:staging":"a75d0e8e9ae506e0dda55f44d94cade8","environment:staging":"24034ddf761f5690df8e866f82f3afdf"},"head":null,"usage":[],"copy":false,"inputs_hidden":false,"plan_erased":false,"number":0}');
CREATE TABLE plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO "plans" VALUES('v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351','{"output":"{{ steps.total }}","steps":[{"id":"all","title":"List the invoices","tool":"invoices"},{"id":"due","title":"Keep those that are due","value":"steps.all.filter(i, i.due > 0)"},{"args":{"invoice":"{{ item.id }}"},"for_each":"steps.due","id":"remind","title":"Send a reminder","tool":"remind"},{"after":["remind"],"for_each":"steps.due","id":"reply","signal":"paid-{{ item.id }}","title":"Wait for the money","wait":"36500d"},{"id":"total","title":"Add it up","value":"steps.reply.map(r, r.data.amount).sum()"}],"title":"Chase what is due"}');
INSERT INTO "plans" VALUES('v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','{"inputs":[{"description":"Its number.","name":"invoice"}],"steps":[{"args":{"amount":12.50,"invoice":"{{ inputs.invoice }}"},"id":"pay","title":"Send the money","tool":"pay"}],"title":"Pay an invoice"}');
INSERT INTO "plans" VALUES('v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a','{"overlap":"merge","steps":[{"check":["test -s hello.txt"],"id":"hello","title":"Say hello","writes":["hello.txt"]},{"check":["grep -q Salut bye.txt"],"id":"bye","needs":["hello"],"title":"Say goodbye","writes":["bye.txt"]}],"title":"Greet the user"}');
INSERT INTO "plans" VALUES('v1:de8a7dbf1447da0fdfd5943f096e97525584385e4aac30d40962548b849494b0','{"steps":[],"title":"A forgotten run"}');
INSERT INTO "plans" VALUES('v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7','{"steps":[{"effect":"idempotent","id":"build","retries":0,"run":"false","title":"Build it"},{"confirm":true,"id":"publish","needs":["build"],"run":"echo \"published to $PGHOST\" >> ledger","title":"Publish it"}],"title":"Release"}');
INSERT INTO "plans" VALUES('v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4','{"steps":[{"effect":"idempotent","id":"build","retries":0,"run":"echo built","title":"Build it"},{"confirm":true,"id":"publish","needs":["build"],"run":"echo \"published to $PGHOST\" >> ledger","title":"Publish it"}],"title":"Release"}');
CREATE TABLE run_plans (run TEXT, digest TEXT, PRIMARY KEY (run, digest)) WITHOUT ROWID;
INSERT INTO "run_plans" VALUES('release@staging','v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4');
INSERT INTO "run_plans" VALUES('greet@staging','v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a');
INSERT INTO "run_plans" VALUES('chase@staging','v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351');
INSERT INTO "run_plans" VALUES('confirmed@staging','v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782');
INSERT INTO "run_plans" VALUES('paid@staging','v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782');
INSERT INTO "run_plans" VALUES('pay-856b947b72@staging','v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782');
INSERT INTO "run_plans" VALUES('undone@staging','v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782');
INSERT INTO "run_plans" VALUES('release@staging','v1:d726ccbc9aaeca29db7645c989b3883904960d777b8400f77dbdd2e52e7e8cf7');
INSERT INTO "run_plans" VALUES('forgotten@staging','v1:de8a7dbf1447da0fdfd5943f096e97525584385e4aac30d40962548b849494b0');
CREATE TABLE runs (
    serial INTEGER PRIMARY KEY,
    project TEXT NOT NULL, id TEXT NOT NULL,
    name TEXT NOT NULL,  -- unique in the journal, and what other tables call the run
    family TEXT NOT NULL, alias TEXT, path TEXT,
    disputed INTEGER NOT NULL DEFAULT 0,  -- then each project that may have made it has a row
    forgotten TEXT,  -- once only a stub is left: a mark of the key that its values were hashed with
    -- The rest is the run index.
    state TEXT,  -- null until it stops, and while an engine has it
    ended INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0, wake_at REAL, branch TEXT,
    asleep INTEGER NOT NULL DEFAULT 0,  -- it waits only for a time, a signal or an answer
    root_digest TEXT, summary TEXT, result TEXT,
    UNIQUE (project, id)
);
INSERT INTO "runs" VALUES(1,'','chase@staging','chase@staging','chase@staging',NULL,'plans/chase.md',0,NULL,'waiting',0,3,4.95239389527890682199e+09,NULL,1,'v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351','{"id":"chase@staging","title":"Chase what is due","path":"plans/chase.md","inputs":{},"state":"waiting","reason":"the step \"reply.C3\" waits for the signal \"paid-C3\", until 2126-12-08T08:58:15Z","version":1,"digest":"v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351","branch":null,"counts":{"done":6,"pending":2,"waiting":1},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[{"about":"run","step":"","problem":"","command":"foreplan resume chase@staging","when":"","does":""}],"warnings":[],"started_at":1798793895.25406,"updated_at":1798793895.291788,"wake_at":4952393895.278907,"owner":null,"disputed":false}','{"run":"chase@staging","state":"waiting","reason":"the step \"reply.C3\" waits for the signal \"paid-C3\", until 2126-12-08T08:58:15Z","version":1,"digest":"v1:643347db42cd65b6677e86ec2a4f758eef618c9f78fe35c2491548153bc6c351","environment":"staging","branch":null,"output":null,"steps":[{"id":"all","title":"List the invoices","state":"done","attempts":1,"output":[{"id":"A1","due":"12.50"},{"id":"B2","due":"0"},{"id":"C3","due":"7.10"}],"reason":"","commit":null},{"id":"due","title":"Keep those that are due","state":"done","attempts":0,"output":[{"id":"A1","due":"12.50"},{"id":"C3","due":"7.10"}],"reason":"","commit":null},{"id":"remind","title":"Send a reminder","state":"done","attempts":0,"output":[null,null],"reason":"","commit":null},{"id":"remind.A1","title":"Send a reminder","state":"done","attempts":1,"output":null,"reason":"","commit":null},{"id":"remind.C3","title":"Send a reminder","state":"done","attempts":1,"output":null,"reason":"","commit":null},{"id":"reply","title":"Wait for the money","state":"pending","attempts":0,"output":null,"reason":"1 of 2 have ended","commit":null},{"id":"reply.A1","title":"Wait for the money","state":"done","attempts":0,"output":{"timed_out":false,"data":{"amount":12.5}},"reason":"","commit":null},{"id":"reply.C3","title":"Wait for the money","state":"waiting","attempts":0,"output":null,"reason":"waits for the signal \"paid-C3\", until 2126-12-08T08:58:15Z","commit":null},{"id":"total","title":"Add it up","state":"pending","attempts":0,"output":null,"reason":"waits for reply","commit":null}],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[{"about":"run","step":"","problem":"","command":"foreplan resume chase@staging","when":"","does":""}],"notes":[],"wake_at":4952393895.278907,"forgotten":false,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(2,'','paid@staging','paid@staging','paid@staging',NULL,'plans/pay.md',0,NULL,'done',1,6,NULL,NULL,0,'v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','{"id":"paid@staging","title":"Pay an invoice","path":"plans/pay.md","inputs":{"invoice":"paid"},"state":"done","reason":"","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","branch":null,"counts":{"done":1},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[],"warnings":[],"started_at":1798793895.2995036,"updated_at":1798793895.312682,"wake_at":null,"owner":null,"disputed":false}','{"run":"paid@staging","state":"done","reason":"","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","environment":"staging","branch":null,"output":null,"steps":[{"id":"pay","title":"Send the money","state":"done","attempts":1,"output":"12.50","reason":"","commit":null}],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[],"notes":[],"wake_at":null,"forgotten":false,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(3,'','undone@staging','undone@staging','undone@staging',NULL,'plans/pay.md',0,NULL,'undone',1,16,NULL,NULL,0,'v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','{"id":"undone@staging","title":"Pay an invoice","path":"plans/pay.md","inputs":{"invoice":"undone"},"state":"undone","reason":"ann undid it","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","branch":null,"counts":{"undone":1},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[],"warnings":[],"started_at":1798793895.31723,"updated_at":1798793895.361381,"wake_at":null,"owner":null,"disputed":false}','{"run":"undone@staging","state":"undone","reason":"ann undid it","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","environment":"staging","branch":null,"output":null,"steps":[{"id":"pay","title":"Send the money","state":"undone","attempts":1,"output":"12.50","reason":"","commit":null}],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[],"notes":[],"wake_at":null,"forgotten":false,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(4,'','forgotten@staging','forgotten@staging','forgotten@staging',NULL,'plans/pay.md',0,'96381f71cc7dceef0b87d1e969f19fba','done',1,17,NULL,NULL,0,'v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','{"id":"forgotten@staging","title":"A forgotten run","path":"plans/pay.md","inputs":{},"state":"done","reason":"it has been forgotten","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","branch":null,"counts":{},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[],"warnings":[],"started_at":1798793895.3327475,"updated_at":1798793895.3731182,"wake_at":null,"owner":null,"disputed":false}','{"run":"forgotten@staging","state":"done","reason":"it has been forgotten","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","environment":"staging","branch":null,"output":null,"steps":[],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[],"notes":[],"wake_at":null,"forgotten":true,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(5,'','confirmed@staging','confirmed@staging','confirmed@staging',NULL,'plans/pay.md',0,NULL,'interrupted',0,14,1.7987938953553493023e+09,NULL,0,'v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','{"id":"confirmed@staging","title":"Pay an invoice","path":"plans/pay.md","inputs":{"invoice":"confirmed"},"state":"interrupted","reason":"it is ready to go on","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","branch":null,"counts":{"pending":1},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[{"about":"run","step":"","problem":"","command":"foreplan resume confirmed@staging","when":"","does":""}],"warnings":[],"started_at":1798793895.34994,"updated_at":1798793895.3553493,"wake_at":1798793895.3553493,"owner":null,"disputed":false}','{"run":"confirmed@staging","state":"interrupted","reason":"it is ready to go on","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","environment":"staging","branch":null,"output":null,"steps":[{"id":"pay","title":"Send the money","state":"pending","attempts":0,"output":null,"reason":"waits for the run to be resumed","commit":null}],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[],"remedies":[{"about":"run","step":"","problem":"","command":"foreplan resume confirmed@staging","when":"","does":""}],"notes":[],"wake_at":1798793895.3553493,"forgotten":false,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(6,'','pay-856b947b72@staging','pay-856b947b72@staging','pay-856b947b72@staging','pay-856b947b72@staging','plans/pay.md',0,NULL,'waiting',0,18,NULL,NULL,1,'v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782','{"id":"pay-856b947b72@staging","title":"Pay an invoice","path":"plans/pay.md","inputs":{"invoice":"row"},"state":"waiting","reason":"step \"pay\" awaits confirmation","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","branch":null,"counts":{"waiting":1},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[{"kind":"confirm","run":"pay-856b947b72@staging","id":"pay","text":"Send the money (pay)","args":{"invoice":"row","amount":"12.50"},"digest":"d44f7fe48416ca12a831538bd06bb960","plan":null,"base":null,"expires":null,"environment":"staging","approvers":["ann","cy"],"barred":"bob"}],"remedies":[{"about":"confirm","step":"pay","problem":"pay awaits confirmation","command":"foreplan answer pay-856b947b72@staging pay --yes --digest d622f58e74233d7","when":"","does":""},{"about":"confirm","step":"pay","problem":"pay awaits confirmation","command":"foreplan answer pay-856b947b72@staging pay --no --digest d622f58e74233d7","when":"","does":""},{"about":"run","step":"","problem":"","command":"foreplan resume pay-856b947b72@staging","when":"","does":""}],"warnings":[],"started_at":1798793895.3986578,"updated_at":1798793895.399765,"wake_at":null,"owner":null,"disputed":false}','{"run":"pay-856b947b72@staging","state":"waiting","reason":"step \"pay\" awaits confirmation","version":1,"digest":"v1:ae4116fdb8a5ce5a2da70b1bdf9cadbf4f949255d3fea0bcc0b48acb4e64e782","environment":"staging","branch":null,"output":null,"steps":[{"id":"pay","title":"Send the money","state":"waiting","attempts":0,"output":null,"reason":"awaits confirmation","commit":null}],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[{"kind":"confirm","id":"pay","text":"Send the money (pay)","args":{"invoice":"row","amount":"12.50"},"digest":"d44f7fe48416ca12a831538bd06bb960","expires":null,"approvers":["ann","cy"],"barred":"bob"}],"remedies":[{"about":"confirm","step":"pay","problem":"pay awaits confirmation","command":"foreplan answer pay-856b947b72@staging pay --yes --digest d622f58e74233d7","when":"","does":""},{"about":"confirm","step":"pay","problem":"pay awaits confirmation","command":"foreplan answer pay-856b947b72@staging pay --no --digest d622f58e74233d7","when":"","does":""},{"about":"run","step":"","problem":"","command":"foreplan resume pay-856b947b72@staging","when":"","does":""}],"notes":[],"wake_at":null,"forgotten":false,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(7,'','release@staging','release@staging','release@staging','release@staging','plans/release.md',0,NULL,'waiting',0,21,NULL,NULL,1,'v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4','{"id":"release@staging","title":"Release","path":"plans/release.md","inputs":{},"state":"waiting","reason":"step \"publish\" awaits confirmation","version":2,"digest":"v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4","branch":null,"counts":{"done":1,"waiting":1},"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[{"kind":"confirm","run":"release@staging","id":"publish","text":"Publish it (echo \"published to $PGHOST\" >> ledger)","args":{},"digest":"567cf7b53e787f2e17db5d30346898af","plan":null,"base":null,"expires":null,"environment":"staging","approvers":null,"barred":null}],"remedies":[{"about":"confirm","step":"publish","problem":"publish awaits confirmation","command":"foreplan answer release@staging publish --yes --digest 30b8785b13cf4f0","when":"","does":""},{"about":"confirm","step":"publish","problem":"publish awaits confirmation","command":"foreplan answer release@staging publish --no --digest 30b8785b13cf4f0","when":"","does":""},{"about":"run","step":"","problem":"","command":"foreplan resume release@staging","when":"","does":""}],"warnings":[],"started_at":1798793895.4072812,"updated_at":1798793895.434836,"wake_at":null,"owner":null,"disputed":false}','{"run":"release@staging","state":"waiting","reason":"step \"publish\" awaits confirmation","version":2,"digest":"v1:0cbbb147f870551d6105982d29001b77ecfdbe01f9b57a507461f3f4c17017d4","environment":"staging","branch":null,"output":null,"steps":[{"id":"build","title":"Build it","state":"done","attempts":2,"output":"built","reason":"","commit":null},{"id":"publish","title":"Publish it","state":"waiting","attempts":0,"output":null,"reason":"awaits confirmation","commit":null}],"usage":{"calls":0,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":0,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[{"kind":"confirm","id":"publish","text":"Publish it (echo \"published to $PGHOST\" >> ledger)","args":{},"digest":"567cf7b53e787f2e17db5d30346898af","expires":null,"approvers":null,"barred":null}],"remedies":[{"about":"confirm","step":"publish","problem":"publish awaits confirmation","command":"foreplan answer release@staging publish --yes --digest 30b8785b13cf4f0","when":"","does":""},{"about":"confirm","step":"publish","problem":"publish awaits confirmation","command":"foreplan answer release@staging publish --no --digest 30b8785b13cf4f0","when":"","does":""},{"about":"run","step":"","problem":"","command":"foreplan resume release@staging","when":"","does":""}],"notes":[],"wake_at":null,"forgotten":false,"joined":null,"waits_for":null}');
INSERT INTO "runs" VALUES(8,'','greet@staging','greet@staging','greet@staging','greet@staging','plans/greet.md',0,NULL,'waiting',0,23,NULL,'foreplan/greet-staging.d48ba006',1,'v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a','{"id":"greet@staging","title":"Greet the user","path":"plans/greet.md","inputs":{},"state":"waiting","reason":"step \"bye\" awaits an answer","version":1,"digest":"v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a","branch":"foreplan/greet-staging.d48ba006","counts":{"done":1,"waiting":1},"usage":{"calls":2,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":2,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[{"kind":"ask","run":"greet@staging","id":"bye","text":"Which other language?","args":null,"digest":"e9ade59833f42359032b944936b52c6b","plan":null,"base":null,"expires":null,"environment":"staging","approvers":null,"barred":null}],"remedies":[{"about":"ask","step":"bye","problem":"bye awaits an answer","command":"foreplan answer greet@staging bye --text ANSWER","when":"","does":"or --yes, --no"},{"about":"run","step":"","problem":"","command":"foreplan resume greet@staging","when":"","does":""}],"warnings":[],"started_at":1798793895.4500525,"updated_at":1798793895.6377552,"wake_at":null,"owner":null,"disputed":false}','{"run":"greet@staging","state":"waiting","reason":"step \"bye\" awaits an answer","version":1,"digest":"v1:30d36d2d672d0ddd7f151c7bf85f80d5e3e2bdb82a91bb960c27ce3b3a81414a","environment":"staging","branch":"foreplan/greet-staging.d48ba006","output":null,"steps":[{"id":"hello","title":"Say hello","state":"done","attempts":1,"output":"","reason":"","commit":"1cfcf9a3e196ce76d393a4a90dac9aba78c6eb40"},{"id":"bye","title":"Say goodbye","state":"waiting","attempts":1,"output":null,"reason":"its agent awaits an answer","commit":null}],"usage":{"calls":2,"input_tokens":0,"cached_tokens":0,"output_tokens":0,"usd":0.0,"unpriced":2,"estimated_usd":0.0,"assumed_usd":0.0},"prompts":[{"kind":"ask","id":"bye","text":"Which other language?","args":null,"digest":"e9ade59833f42359032b944936b52c6b","expires":null,"approvers":null,"barred":null}],"remedies":[{"about":"ask","step":"bye","problem":"bye awaits an answer","command":"foreplan answer greet@staging bye --text ANSWER","when":"","does":"or --yes, --no"},{"about":"run","step":"","problem":"","command":"foreplan resume greet@staging","when":"","does":""}],"notes":["The run starts from HEAD (5c8a3a76). Your uncommitted changes stay as they are, and are not part of it: ledger."],"wake_at":null,"forgotten":false,"joined":null,"waits_for":null}');
CREATE TABLE scopes (run TEXT PRIMARY KEY, scope TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "scopes" VALUES('chase@staging','@staging');
INSERT INTO "scopes" VALUES('confirmed@staging','@staging');
INSERT INTO "scopes" VALUES('forgotten@staging','@staging');
INSERT INTO "scopes" VALUES('greet@staging','@staging');
INSERT INTO "scopes" VALUES('paid@staging','@staging');
INSERT INTO "scopes" VALUES('pay-856b947b72@staging','@staging');
INSERT INTO "scopes" VALUES('release@staging','@staging');
INSERT INTO "scopes" VALUES('undone@staging','@staging');
CREATE TABLE subjects (
    counter INTEGER, subject TEXT, key TEXT, tool TEXT NOT NULL, run TEXT NOT NULL, step TEXT NOT NULL,
    PRIMARY KEY (counter, subject, key)
) WITHOUT ROWID;
INSERT INTO "subjects" VALUES(1,'11:b566cf2ac038d62b5e9cec334e0c2a64','66c2447bb3937151ee0c50592c94296d','pay','undone@staging','pay');
INSERT INTO "subjects" VALUES(1,'11:c8a4be43a132b27c33643b4bbe0baa6d','d06a2bc2761e4f575c0256b03340a16c','pay','paid@staging','pay');
INSERT INTO "subjects" VALUES(1,'k11:0b08a3bab6fefaad5c6f6f64f5c9d56a','0803e0068a8aaf07c780925425f47590','pay','forgotten@staging','0803e0068a8aaf07c780925425f47590');
CREATE TABLE tallies (  -- of the subjects, kept by each store's triggers
    counter INTEGER, subject TEXT, calls INTEGER NOT NULL, PRIMARY KEY (counter, subject)
) WITHOUT ROWID;
INSERT INTO "tallies" VALUES(1,'11:b566cf2ac038d62b5e9cec334e0c2a64',1);
INSERT INTO "tallies" VALUES(1,'11:c8a4be43a132b27c33643b4bbe0baa6d',1);
INSERT INTO "tallies" VALUES(1,'k11:0b08a3bab6fefaad5c6f6f64f5c9d56a',1);
CREATE TABLE totals (project TEXT PRIMARY KEY, ended INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "totals" VALUES('',3);
CREATE TABLE works (
    work TEXT, inputs TEXT, scope TEXT, run TEXT, PRIMARY KEY (work, inputs, scope, run)
) WITHOUT ROWID;
INSERT INTO "works" VALUES('4721c2c12ed593d656bda13165ab6be2','e10808d43975dc400731053386849f86','@staging','release@staging');
INSERT INTO "works" VALUES('8fcb2584d1c1b9320f7f775bd195bade','e10808d43975dc400731053386849f86','@staging','release@staging');
INSERT INTO "works" VALUES('a1060f986b8414b93dce7c463e2140ef','e10808d43975dc400731053386849f86','@staging','greet@staging');
INSERT INTO "works" VALUES('bf29ae49f243545533a7ece141d03f40','e10808d43975dc400731053386849f86','@staging','chase@staging');
INSERT INTO "works" VALUES('d7da74455da8f14b38992293a462b86a','00ce9f65138de6c7234cd4dac43d2024','@staging','undone@staging');
INSERT INTO "works" VALUES('d7da74455da8f14b38992293a462b86a','234a51df229904440ce39d97a7d0e699','@staging','paid@staging');
INSERT INTO "works" VALUES('d7da74455da8f14b38992293a462b86a','5d6cb7ab230022d24b66509406b2ed5e','@staging','forgotten@staging');
INSERT INTO "works" VALUES('d7da74455da8f14b38992293a462b86a','856b947b72d343d26adbe7d3671bd500','@staging','pay-856b947b72@staging');
INSERT INTO "works" VALUES('d7da74455da8f14b38992293a462b86a','b5cf857b2e39185a76f83a927b4ee37b','@staging','confirmed@staging');
INSERT INTO "works" VALUES('e3b0c44298fc1c149afbf4c8996fb924','e10808d43975dc400731053386849f86','@staging','forgotten@staging');
CREATE INDEX decisions ON plan_records (project, digest, input_names, input_hash, environment, kind);
CREATE INDEX plan_records_by_digest ON plan_records (digest, project);
CREATE INDEX plan_records_by_path ON plan_records (project, path);
CREATE INDEX records_by_path_and_kind ON plan_records (project, path, kind);
CREATE INDEX records_by_digest_and_kind ON plan_records (project, digest, kind);
CREATE INDEX records_by_digest_and_path ON plan_records (project, digest, path);
CREATE INDEX drafts ON plan_records (project) WHERE kind = 'drafted';
CREATE INDEX saved_drafts ON plan_records (project, path) WHERE kind = 'drafted' AND path IS NOT NULL;
CREATE INDEX runs_by_name ON runs (name);
CREATE INDEX forgotten_runs ON runs (forgotten) WHERE forgotten IS NOT NULL;
CREATE INDEX run_plans_by_digest ON run_plans (digest);
CREATE INDEX runs_by_project ON runs (project);
CREATE INDEX runs_by_end ON runs (project, ended);
CREATE INDEX runs_by_family ON runs (project, family);
CREATE INDEX runs_by_alias ON runs (project, alias) WHERE alias IS NOT NULL;
CREATE INDEX runs_by_path ON runs (project, path) WHERE path IS NOT NULL;
CREATE INDEX unfinished_by_path ON runs (project, path) WHERE path IS NOT NULL AND ended = 0;
CREATE INDEX unfinished_by_version ON runs (project, path, root_digest)
    WHERE path IS NOT NULL AND ended = 0;
CREATE INDEX runs_by_change ON runs (changed);
CREATE INDEX runs_by_wake ON runs (project, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_by_branch ON runs (branch) WHERE branch IS NOT NULL;
CREATE INDEX unstopped_runs ON runs (project) WHERE state IS NULL;
CREATE UNIQUE INDEX batches_by_id ON batches (id);
CREATE INDEX batches_by_key ON batches (key);
CREATE INDEX open_batches ON batches (project) WHERE open = 1;
CREATE INDEX batch_rows_by_family ON batch_rows (family);
CREATE INDEX batch_rows_by_run ON batch_rows (run) WHERE run IS NOT NULL;
CREATE INDEX follow_ups_by_branch ON follow_ups (branch);
CREATE INDEX follow_ups_by_path ON follow_ups (path);
CREATE INDEX follow_ups_by_digest ON follow_ups (digest);
CREATE TRIGGER run_ended AFTER UPDATE OF ended ON runs WHEN new.ended != old.ended BEGIN
    INSERT INTO totals VALUES (new.project, 1)
    ON CONFLICT DO UPDATE SET ended = ended + new.ended - old.ended;
END;
CREATE TRIGGER run_removed AFTER DELETE ON runs BEGIN
    UPDATE totals SET ended = ended - old.ended WHERE project = old.project;
END;
CREATE TRIGGER call_filed AFTER INSERT ON subjects BEGIN
    INSERT INTO tallies VALUES (new.counter, new.subject, 1) ON CONFLICT DO UPDATE SET calls = calls + 1;
END;
CREATE TRIGGER call_voided AFTER DELETE ON subjects BEGIN
    UPDATE tallies SET calls = calls - 1 WHERE counter = old.counter AND subject = old.subject;
END;
COMMIT;

-- Written by the release with schema 0001: an op under two names, a name of 3,000 characters, a queued job and a token.
-- The times are made up. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE jobs (
	seq INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	op TEXT NOT NULL, 
	name TEXT NOT NULL, 
	size_names JSON NOT NULL, 
	combinations JSON NOT NULL, 
	target TEXT NOT NULL, 
	mode TEXT NOT NULL, 
	trials INTEGER NOT NULL, 
	seconds DOUBLE, 
	priority INTEGER NOT NULL, 
	seed BIGINT NOT NULL, 
	sampler TEXT NOT NULL, 
	state TEXT NOT NULL, 
	workflow TEXT, 
	worker TEXT, 
	epoch INTEGER NOT NULL, 
	attempts INTEGER NOT NULL, 
	trials_done INTEGER NOT NULL, 
	error TEXT, 
	created_at DOUBLE NOT NULL, 
	started_at DOUBLE, 
	ended_at DOUBLE, 
	spec JSON NOT NULL, 
	CONSTRAINT pk_jobs PRIMARY KEY (seq), 
	CONSTRAINT fk_jobs_op FOREIGN KEY(op) REFERENCES ops ("key"), 
	CONSTRAINT uq_jobs_id UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'61734fdcb4584e368dd6d4d4522c1d75','c5b853c296a44c08ce84dbad12f3619db34ede31b226bfdf657d8b0dcdc643e7','58625cfde2ced8d14c6752a5f94bc45f','norm','["T"]','[[8]]','h100-sxm','estimate',60,NULL,100,0,'gp','done',NULL,'test',3,1,1,NULL,1.79851881508400726315e+09,1.79851881522100114823e+09,1.79851881547599887854e+09,'{"name": "norm", "inputs": {"x": "f32[T, 64]"}, "scalars": {"eps": 0.5}, "sizes": {"T": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO "jobs" VALUES(2,'2975a384e0b64077b85e655e59bdd678','8f94625ff807c93612e037af8e5b1312a2f2374b9230435e0e39fc228cf5c6cd','58625cfde2ced8d14c6752a5f94bc45f','llama_norm','["rows"]','[[8]]','h100-sxm','measure',60,NULL,100,0,'gp','done',NULL,'test',3,1,1,NULL,1.7985188155120074749e+09,1.79851881555598235125e+09,1.79851881570898890498e+09,'{"name": "llama_norm", "inputs": {"x": "f32[rows, 64]"}, "scalars": {"eps": 0.25}, "sizes": {"rows": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO "jobs" VALUES(3,'f2a6c6e9d73f4fdfa4d986dbe5e05490','c5b853c296a44c08ce84dbad12f3619db34ede31b226bfdf657d8b0dcdc643e7','58625cfde2ced8d14c6752a5f94bc45f','llama_norm','["rows"]','[[8]]','h100-sxm','estimate',60,NULL,100,0,'gp','done',NULL,'test',3,1,1,NULL,1.79851881574801492685e+09,1.79851881579601311682e+09,1.7985188159410133362e+09,'{"name": "llama_norm", "inputs": {"x": "f32[rows, 64]"}, "scalars": {"eps": 0.125}, "sizes": {"rows": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO "jobs" VALUES(4,'9032aa60f8e847c590add4e1eb5ab714','7f021f5406d3cf43be62f7040e0ec2fb979d5593cf989096faff0ea4bb98e388','b560e7877cb417820c393651668f670e','01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146','["T"]','[[8]]','h100-sxm','estimate',60,NULL,100,0,'gp','cancelled','46e2b88f66e14e0aa905fc7ba803fa51',NULL,2,0,0,NULL,1.79851881740598225595e+09,NULL,1.79851881745200896257e+09,'{"name": "01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146", "inputs": {"x": "f32[T, 32]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO "jobs" VALUES(5,'cad77fc7cc9f49ed983ae41612d01bce','c720a708541860e3e3e832ba04730e38d2fab7134efdf4a4a5f3913001ccde9e','9dbe17965af9d6dd35b1c5f274232d91','queued','["T"]','[[8]]','h100-sxm','estimate',60,NULL,100,0,'gp','queued','c21bf3f7301447fbaa8ee51276afed53',NULL,1,0,0,NULL,1.79851881754800534251e+09,NULL,NULL,'{"name": "queued", "inputs": {"x": "f32[T, 16]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE ops (
	seq INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	size_names JSON NOT NULL, 
	shape TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	spec JSON NOT NULL, 
	CONSTRAINT pk_ops PRIMARY KEY (seq), 
	CONSTRAINT uq_ops_key UNIQUE ("key")
);
INSERT INTO "ops" VALUES(1,'58625cfde2ced8d14c6752a5f94bc45f','norm','["T"]','f32[T, 64]',1.79851881505701088901e+09,'{"name": "norm", "inputs": {"x": "f32[T, 64]"}, "scalars": {"eps": 0.5}, "sizes": {"T": [8]}, "program": "y = sum(x, -1) + eps\n", "outputs": ["y"]}');
INSERT INTO "ops" VALUES(2,'b560e7877cb417820c393651668f670e','01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146','["T"]','f32[T, 32]',1.79851881739499855046e+09,'{"name": "01eef16c7e9f67725661d3e1516cee4c623b51b8d1365b3d315220419dc11b498c1642053182b10037db26ca1ea2167ae5262a25191cf114c9ca147923681b401318af02c821b7198f116793f117200617defb678e267d1e55162de055dd24cc1ca4147cc5442c231b1af312cbaa327b216a1942111a8f2ca1fb91791f6974126301e0815e0db8590247f1c57142fc073df22ce1aa6127ea5622e211d18f510cd8a57d1f6c1744f1c6f425e31dbb1593d6b54324321c0a13e2bba39222811a591231a091e120d018a81080858301f1f16f7ecf6a725961d6e1546d1e4f623e51bbd1395b6d34522341a0c11e49bc1942083185b103380b26fa1ed216aae8265a25491d2114f9cd14a923981b701348b202f821e719bf119796f1472036180efe67be26ad1e85165de3560d24fc1cd414acc8445c234b1b2312fbad32ab219a1972114a922fa1fe917c1f9977126601e381610de85c024af1c87145fc3740f22fe1ad612aea8625e214d192510fd8d5ad1f9c1774f4c72426131deb15c3d9b57324621c3a1412bea3c222b11a891261a39211210018d810b0888601f4f1727eff6d725c61d9e1576d4e52624151bed13c5b9d37522641a3c12149ec1c420b3188b106383b131f0216daeb268a25791d511529d014d923c81ba01378b50328221719ef11c799f1772066183e10167ee26dd1eb5168de6563d252c1d0414dccb448c237b1b53132bb032db21ca19a2117a95212a201917f1fc97a126901e681640e185f024df1cb7148fc6743f232e1b0612deab628e217d1955112d905dd1fcc17a4f7c75426431e1b15f3dcb5a324921c6a1442c1a3f222e11ab91291a692412130190810e08b8901f7f1757f2f70725f61dce15a6d7e55624451c1d13f5bcd3a522941a6c1244a1c1f420e318bb109386b431f32170aee26ba25a91d811559d3150923f81bd013a8b8035822471a1f11f79cf1a72096186e104681e270d1ee516bde9566d255c1d34150cce44bc23ab1b83135bb3330b21fa19d211aa98215a20491821ff97d126c01e981670e48620250f1ce714bfc9746f235e1b36130eae62be21ad1985115d93510d1ffc17d4fac78426731e4b1623dfb5d324c21c9a1472c4a42223111ae912c1a992712160193811108e8c01faf1787f5f73726261dfe15d6dae58624751c4d1425bfd3d522c41a9c1274a4c224211318eb10c389b731f62173af126ea25d91db11589d6153924281c0013d8bb038822771a4f12279ff1d720c6189e107684e261f1516edec569d258c1d64153cd144ec23db1bb3138bb6333b222a1a0211da9b218a20791851102980126f01ec816a0e78650253f1d1714efcc749f238e1b66133eb162ee21dd19b5118d96513d202c1804fdc7b426a31e7b1653e2b60324f21cca14a2c7a45223411b1912f1ac92a1219019681140918f01fdf17b7f8f76726561e2e1606dde5b624a51c7d1455c2d40522f41acc12a4a7c2542143191b10f38cba31f92176af4271a26091de115b9d9156924581c301408be03b822a71a7f1257a2f20720f618ce10a687e561f45171def56cd25bc1d94156cd4451c240b1be313bbb9336b225a1a32120a9e21ba20a91881105983191ef816d0ea8680256f1d47151fcf74cf23be1b96136eb4631e220d19e511bd99516d205c1834100c7e426d31eab1683e5b63325221cfa14d2caa48223711b491321af92d121c019981170948120200f17e7fbf79726861e5e1636e0e5e624d51cad1485c5d43523241afc12d4aac2842173194b11238fbd31fc2179af7274a26391e1115e9dc159924881c601438c103e822d71aaf1287a5f237212618fe10d68ae861f75174df256fd25ec1dc4159cd7454c243b1c1313ebbc339b228a1a62123aa121ea20d918b11089861391f281700ed86b0259f1d77154fd274ff23ee1bc6139eb7634e223d1a1511ed9c519d208c1864103c81427031edb16b3e8b66325521d2a1502cda4b223a11b791351b2930121f019c811a0978150203f1817fef7c726b61e8e1666e3e61625051cdd14b5c8d46523541b2c1304adc2b421a3197b115392b1031ff217cafa277a26691e411619df15c924b81c90146", "inputs": {"x": "f32[T, 32]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
INSERT INTO "ops" VALUES(3,'9dbe17965af9d6dd35b1c5f274232d91','queued','["T"]','f32[T, 16]',1.79851881753798723221e+09,'{"name": "queued", "inputs": {"x": "f32[T, 16]"}, "sizes": {"T": [8]}, "program": "y = sum(x, -1)\n", "outputs": ["y"]}');
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
CREATE TABLE results (
	seq INTEGER NOT NULL, 
	job TEXT NOT NULL, 
	op TEXT NOT NULL, 
	target TEXT NOT NULL, 
	sizes TEXT NOT NULL, 
	standing TEXT NOT NULL, 
	stale BOOLEAN NOT NULL, 
	stale_for TEXT NOT NULL, 
	structure TEXT NOT NULL, 
	evidence TEXT NOT NULL, 
	strategy TEXT NOT NULL, 
	time_us DOUBLE, 
	estimate_us DOUBLE, 
	default_us DOUBLE, 
	copy_us DOUBLE, 
	least_bytes BIGINT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	reply TEXT NOT NULL, 
	record JSON NOT NULL, 
	CONSTRAINT pk_results PRIMARY KEY (seq), 
	CONSTRAINT fk_results_job FOREIGN KEY(job) REFERENCES jobs (id), 
	CONSTRAINT fk_results_op FOREIGN KEY(op) REFERENCES ops ("key"), 
	CONSTRAINT uq_results_job_sizes UNIQUE (job, sizes)
);
INSERT INTO "results" VALUES(1,'61734fdcb4584e368dd6d4d4522c1d75','58625cfde2ced8d14c6752a5f94bc45f','h100-sxm','8','former',0,'1+86dbc3cd44d8','','estimated','short_rows',NULL,9.0,NULL,NULL,0,1.79851881543801879882e+09,'{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"estimated","generator":"1+86dbc3cd44d8","time_us":null,"estimate_us":9.0,"spread_us":null,"default_us":null,"copy_us":null,"least_bytes":0,"source_hash":"4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c","device":null,"driver":null,"compiler":null,"checked":[],"kernels":[],"trials":0,"seconds":0.0,"stop":"trials","job":"61734fdcb4584e368dd6d4d4522c1d75","created_at":"2026-12-29T04:33:35.438019Z"}','{"format": 1, "op": "58625cfde2ced8d14c6752a5f94bc45f", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "estimated", "generator": "1+86dbc3cd44d8", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "time_us": null, "estimate_us": 9.0, "spread_us": null, "default_us": null, "copy_us": null, "least_bytes": 0, "device": null, "driver": null, "compiler": null, "checked": [], "kernels": [], "structure": "", "extents": [], "rival_hash": null, "trials": 0, "seconds": 0.0, "stop": "trials"}');
INSERT INTO "results" VALUES(2,'2975a384e0b64077b85e655e59bdd678','58625cfde2ced8d14c6752a5f94bc45f','h100-sxm','8','best',0,'1+86dbc3cd44d8','','measured','short_rows',7.0,NULL,NULL,NULL,0,1.79851881569201040274e+09,'{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"measured","generator":"1+86dbc3cd44d8","time_us":7.0,"estimate_us":null,"spread_us":null,"default_us":null,"copy_us":null,"least_bytes":0,"source_hash":"4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c","device":null,"driver":null,"compiler":null,"checked":[],"kernels":[],"trials":0,"seconds":0.0,"stop":"trials","job":"2975a384e0b64077b85e655e59bdd678","created_at":"2026-12-29T04:33:35.692010Z"}','{"format": 1, "op": "58625cfde2ced8d14c6752a5f94bc45f", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "measured", "generator": "1+86dbc3cd44d8", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "time_us": 7.0, "estimate_us": null, "spread_us": null, "default_us": null, "copy_us": null, "least_bytes": 0, "device": null, "driver": null, "compiler": null, "checked": [], "kernels": [], "structure": "", "extents": [], "rival_hash": null, "trials": 0, "seconds": 0.0, "stop": "trials"}');
INSERT INTO "results" VALUES(3,'f2a6c6e9d73f4fdfa4d986dbe5e05490','58625cfde2ced8d14c6752a5f94bc45f','h100-sxm','8','unused',0,'1+86dbc3cd44d8','','estimated','short_rows',NULL,5.0,NULL,NULL,0,1.79851881590999364852e+09,'{"target":"h100-sxm","size_values":[8],"schedule":{"format":1,"plan":{"inline":true,"fuse":true,"columns":true},"kernels":[{"strategy":"short_rows","bind":"all","down":2,"evict":"none","lanes":16,"min_blocks":0,"overlap":true,"peel":true,"prefetch":true,"rows":1,"tiles":1,"unroll":0,"vector":4}]},"evidence":"estimated","generator":"1+86dbc3cd44d8","time_us":null,"estimate_us":5.0,"spread_us":null,"default_us":null,"copy_us":null,"least_bytes":0,"source_hash":"4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c","device":null,"driver":null,"compiler":null,"checked":[],"kernels":[],"trials":0,"seconds":0.0,"stop":"trials","job":"f2a6c6e9d73f4fdfa4d986dbe5e05490","created_at":"2026-12-29T04:33:35.909994Z"}','{"format": 1, "op": "58625cfde2ced8d14c6752a5f94bc45f", "target": "h100-sxm", "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "evidence": "estimated", "generator": "1+86dbc3cd44d8", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "time_us": null, "estimate_us": 5.0, "spread_us": null, "default_us": null, "copy_us": null, "least_bytes": 0, "device": null, "driver": null, "compiler": null, "checked": [], "kernels": [], "structure": "", "extents": [], "rival_hash": null, "trials": 0, "seconds": 0.0, "stop": "trials"}');
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE targets (
	name TEXT NOT NULL, 
	profile JSON NOT NULL, 
	CONSTRAINT pk_targets PRIMARY KEY (name)
);
CREATE TABLE tokens (
	id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	revoked_at DOUBLE, 
	CONSTRAINT pk_tokens PRIMARY KEY (id), 
	CONSTRAINT uq_tokens_digest UNIQUE (digest)
);
INSERT INTO "tokens" VALUES('53de67f94dc8','a200f87b2c99b27fadbfc54ee9455b601c459b10a05fa110a4a0d7172543dc02','ci','read',1.79851881759700918199e+09,NULL);
CREATE TABLE trials (
	job TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	sizes TEXT NOT NULL, 
	reused BOOLEAN NOT NULL, 
	outcome TEXT NOT NULL, 
	strategy TEXT NOT NULL, 
	time_us DOUBLE, 
	estimate_us DOUBLE, 
	worker TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	record JSON NOT NULL, 
	CONSTRAINT pk_trials PRIMARY KEY (job, number), 
	CONSTRAINT fk_trials_job FOREIGN KEY(job) REFERENCES jobs (id)
);
INSERT INTO "trials" VALUES('61734fdcb4584e368dd6d4d4522c1d75',0,'8',0,'ok','short_rows',NULL,100.0,'test',1.79851881537501358983e+09,'{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "generator": "1+86dbc3cd44d8", "time_us": null, "estimate_us": 100.0, "error": null, "origin": "search", "kernel": 0, "stream": "", "reused": false, "seconds": 0.0, "kernels": []}');
INSERT INTO "trials" VALUES('2975a384e0b64077b85e655e59bdd678',0,'8',0,'ok','short_rows',100.0,NULL,'test',1.7985188156599850655e+09,'{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "generator": "1+86dbc3cd44d8", "time_us": 100.0, "estimate_us": null, "error": null, "origin": "search", "kernel": 0, "stream": "", "reused": false, "seconds": 0.0, "kernels": []}');
INSERT INTO "trials" VALUES('f2a6c6e9d73f4fdfa4d986dbe5e05490',0,'8',0,'ok','short_rows',NULL,100.0,'test',1.7985188159029932022e+09,'{"format": 1, "sizes": [8], "schedule": {"format": 1, "plan": {"inline": true, "fuse": true, "columns": true}, "kernels": [{"strategy": "short_rows", "bind": "all", "down": 2, "evict": "none", "lanes": 16, "min_blocks": 0, "overlap": true, "peel": true, "prefetch": true, "rows": 1, "tiles": 1, "unroll": 0, "vector": 4}]}, "outcome": "ok", "source_hash": "4fe380918847e5e9b03552ea3ca5d424331ac83afabfa7d0c4f8cf909bbb1c6c", "generator": "1+86dbc3cd44d8", "time_us": null, "estimate_us": 100.0, "error": null, "origin": "search", "kernel": 0, "stream": "", "reused": false, "seconds": 0.0, "kernels": []}');
CREATE TABLE workers (
	id TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	host TEXT NOT NULL, 
	pid_space TEXT NOT NULL, 
	mode TEXT NOT NULL, 
	target TEXT, 
	gpu TEXT, 
	listens BOOLEAN NOT NULL, 
	started_at DOUBLE NOT NULL, 
	heartbeat_at DOUBLE NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('41411c39909e4e0f82477de71e0d302c','{"namedArgs":{},"positionalArgs":["61734fdcb4584e368dd6d4d4522c1d75"]}',1798518815000);
INSERT INTO "workflow_input" VALUES('8dd4b4ccfbd8424c8fde62d8c84596d6','{"namedArgs":{},"positionalArgs":["2975a384e0b64077b85e655e59bdd678"]}',1798518815000);
INSERT INTO "workflow_input" VALUES('73ac708e830745d8b6b5cdbeb2a3536a','{"namedArgs":{},"positionalArgs":["f2a6c6e9d73f4fdfa4d986dbe5e05490"]}',1798518815000);
INSERT INTO "workflow_input" VALUES('46e2b88f66e14e0aa905fc7ba803fa51','{"namedArgs":{},"positionalArgs":["9032aa60f8e847c590add4e1eb5ab714"]}',1798518817000);
INSERT INTO "workflow_input" VALUES('c21bf3f7301447fbaa8ee51276afed53','{"namedArgs":{},"positionalArgs":["cad77fc7cc9f49ed983ae41612d01bce"]}',1798518817000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('41411c39909e4e0f82477de71e0d302c','ENQUEUED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798518815000,1798518815000,'1',NULL,NULL,NULL,0,'estimate',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'warptune','a49bf9a6-6702-4f07-b37c-537d3192ff76',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('8dd4b4ccfbd8424c8fde62d8c84596d6','ENQUEUED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798518815000,1798518815000,'1',NULL,NULL,NULL,0,'measure:h100-sxm',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'warptune','e69d17b8-6b5f-408a-8f45-6e82771c943e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('73ac708e830745d8b6b5cdbeb2a3536a','ENQUEUED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798518815000,1798518815000,'1',NULL,NULL,NULL,0,'estimate',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'warptune','edb26479-a724-416e-879b-8e2645996855',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('46e2b88f66e14e0aa905fc7ba803fa51','CANCELLED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798518817000,1798518817000,'1',NULL,NULL,NULL,0,'estimate',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798518817000,'null',NULL,NULL,0,'warptune','6ddf0702-fdd6-47ef-8528-01a540066efc',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('c21bf3f7301447fbaa8ee51276afed53','ENQUEUED','warptune.run_job',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798518817000,1798518817000,'1',NULL,NULL,NULL,0,'estimate',NULL,NULL,NULL,NULL,NULL,101,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'warptune','5888f320-73e2-46a4-9312-327e865fc573',NULL,NULL,NULL,NULL,NULL);
CREATE UNIQUE INDEX ix_jobs_active ON jobs (fingerprint) WHERE state IN ('queued', 'running');
CREATE INDEX ix_jobs_op ON jobs (op, seq);
CREATE INDEX ix_jobs_state ON jobs (state, seq);
CREATE UNIQUE INDEX ix_results_best ON results (op, target, sizes) WHERE standing = 'best';
CREATE INDEX ix_results_history ON results (op, seq);
CREATE INDEX ix_results_structure ON results (structure, seq) WHERE standing = 'best';
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
